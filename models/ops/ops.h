#pragma once

#include <array>
#include <optional>
#include <span>

#include "models/ops/op.h"

// The ops that blocks are made of. Each function adds nodes to a graph, so a block needs no backward code.
namespace yolamp::models {

struct ConvOptions {
  int channels = 0;
  int kernel = 1;
  int stride = 1;
  std::optional<int> padding;  // by default, what keeps the size
  int groups = 1;
  int dilation = 1;
  std::optional<kernels::Activation> activation;  // by default, the model's
  std::optional<Value> residual;                  // added after the activation
  std::vector<int> runs;                          // the parts of `channels`, if slice() is to take them apart
  bool detached = false;                          // no gradient goes back to the input
};

struct Branch {
  std::string name;
  int kernel;
};

Value conv_bn_act(const Scope& scope, Value x, const ConvOptions& options);
// Sums two convolutions of `x` before the activation, as RepVGG does. `options` gives their channels, stride and
// groups.
Value branch_sum(const Scope& scope, Value x, ConvOptions options, const Branch& large, const Branch& small);
// A 1x1 convolution with a bias, and nothing after it.
Value linear(const Scope& scope, Value x, int channels);
// Doubles the height and the width with a 2x2 kernel and a bias, and keeps the channels.
Value transposed_convolution(const Scope& scope, Value x);
Value concat(const Scope& scope, std::span<const Value> values);
// Takes one run of the channels of `x`. Either every channel must be taken, or a later op must read the whole of `x`.
Value slice(const Scope& scope, Value x, int run);
// The same for any range of channels. Within a run, it can cut only at a multiple of kChannelAlignment.
Value slice_channels(const Scope& scope, Value x, int begin, int end);
// `qkv` has three runs of channels for each head: the query, the key and the value. The result has one.
Value attention(const Scope& scope, Value qkv);
// Pads by half of the kernel.
Value max_pool(const Scope& scope, Value x, int kernel, int stride = 1);
// Has a stride of 1 and no padding, so the map shrinks by kernel - 1.
Value average_pool(const Scope& scope, Value x, int kernel);
Value upsample(const Scope& scope, Value x, int factor);
// Adds the upsampled `coarse` to `fine`, which has the same runs of channels.
Value add_upsampled(const Scope& scope, Value fine, Value coarse, int factor);

extern const OpType image_op;
extern const OpType convolution_op;
extern const OpType norm_act_op;
extern const OpType branch_sum_op;
extern const OpType concat_op;
extern const OpType slice_op;
extern const OpType attention_op;
extern const OpType max_pool_op;
extern const OpType average_pool_op;
extern const OpType upsample_op;
extern const OpType add_upsampled_op;
extern const OpType transposed_convolution_op;

// Every op that follows the image. norm_act_op reads any ONNX Add as a residual, so add_upsampled_op comes before it.
inline constexpr std::array kOpTypes{&convolution_op,
                                     &add_upsampled_op,
                                     &norm_act_op,
                                     &branch_sum_op,
                                     &concat_op,
                                     &slice_op,
                                     &attention_op,
                                     &max_pool_op,
                                     &average_pool_op,
                                     &upsample_op,
                                     &transposed_convolution_op};

}  // namespace yolamp::models
