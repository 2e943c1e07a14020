#pragma once

#include <span>
#include <variant>
#include <vector>

#include "kernels/math/activation.h"
#include "kernels/math/anchor_head.h"
#include "kernels/math/batch_norm.h"
#include "kernels/math/optimizer.h"
#include "kernels/tensor.h"

// The arguments of each op. Every pointer is backend memory, aligned to 16 bytes if it is to a tensor or to per-channel
// floats. Unless a comment says otherwise, a tensor may be a slice, an op's tensors share a dtype, outputs are
// overwritten and alias no input, and arithmetic is fp32. A NaN or an infinity is never hidden.
namespace yolamp::kernels {
class Communicator;  // kernels/ranks.h
}

namespace yolamp::kernels::op {

// The other ranks of a distributed run. With a communicator, an op computes for this rank's images what it would if the
// images of all ranks were one batch. Ranks only exchange sums, so a rank with no image can run on a dummy image and
// contribute zeros.
struct Peers {
  Communicator* communicator = nullptr;
  int total_images = 0;
};

// output = images / 255, with zeros in the channels that `images` lacks. Both are packed, and `images` is u8.
struct ScaleImages {
  Tensor images;
  Tensor output;
};

// output = first + second, or a copy if `second` is absent. `output` may be one of the two.
struct Add {
  Tensor first;
  Tensor second;
  Tensor output;
};

// Rounds `count` floats to `dtype`. The count is a multiple of 8.
struct Cast {
  const float* input = nullptr;
  void* output = nullptr;
  DType dtype = DType::f16;
  int64_t count = 0;
};

// Measures the distance between two tensors on the device, so that the self-check need not download them. `expected` is
// fp32 whatever `actual` is.
struct Compare {
  struct Sums {
    double squared_difference;
    double squared_expected;
  };

  Tensor actual;
  Tensor expected;
  Sums* sums = nullptr;
};

// Each channel's mean and variance over all pixels. `input` is packed.
struct BatchStatistics {
  Tensor input;
  ChannelStatistics statistics;
  Peers peers;
};

// output = activation(norm(input)) + residual. `input` is packed, and may be `output`.
struct NormAct {
  Tensor input;
  Normalization norm;
  Activation activation;
  Tensor residual;  // optional
  Tensor output;
  Tensor output_copy;  // optional: gets the same values
};

// The backward of NormAct, where `norm` holds the statistics of `input` itself, unless they are fixed.
// The output's gradient is grad_output + grad_output_extra.
struct NormActBackward {
  Tensor input;  // packed
  Normalization norm;
  Activation activation;
  Tensor grad_output;
  Tensor grad_output_extra;     // optional
  Tensor grad_input;            // packed; may be `input`
  float* grad_gamma = nullptr;  // added to; both are null in a frozen layer
  float* grad_beta = nullptr;
  Peers peers;                    // grad_gamma and grad_beta get only this rank's part
  bool fixed_statistics = false;  // they are running statistics, so no gradient passes through them
};

// output = activation(input).
struct Activate {
  Tensor input;
  Activation activation;
  Tensor output;
};

struct ActivateBackward {
  Tensor input;
  Activation activation;
  Tensor grad_output;
  Tensor grad_input;  // may be `input`
};

constexpr int kMaxPoolKernel = 15;

// The maximum of an odd `kernel` x `kernel` window around every `stride`-th pixel. The padding is kernel / 2 and never
// wins, so each side of the output is (size - 1) / stride + 1. Of equal values the first in reading order wins, and a
// NaN beats every number.
struct MaxPool {
  Tensor input;
  int kernel = 0;
  Tensor output;
  Tensor winners;  // optional, packed u8 of the output's shape: the argmax, as row * kernel + column in the window
  int stride = 1;
};

struct MaxPoolBackward {
  Tensor grad_output;
  Tensor winners;
  int kernel = 0;
  Tensor grad_input;
  int stride = 1;
};

// The mean of each `kernel` x `kernel` window, with a stride of 1 and no padding. The output's height and width are
// therefore kernel - 1 less than the input's.
struct AveragePool {
  Tensor input;
  int kernel = 0;
  Tensor output;
};

struct AveragePoolBackward {
  Tensor grad_output;
  int kernel = 0;
  Tensor grad_input;
};

// Nearest neighbour, by the whole factor output.shape.h / input.shape.h.
struct Upsample {
  Tensor input;
  Tensor output;
};

struct UpsampleBackward {
  Tensor grad_output;
  Tensor grad_input;
};

// One level of the anchor-based head. Channel a * (5 + classes) + i of `logits` is logit i of anchor a; any channels
// after the last anchor's are padding.
struct AnchorLevel {
  Tensor logits;                        // packed
  Tensor grad_logits;                   // optional, packed; gets zeros in the padding
  const AnchorSize* anchors = nullptr;  // in cells; 8-byte aligned
  float stride = 0;
  float balance = 1;  // this level's weight in the objectness term
};

struct AnchorHead {
  std::vector<AnchorLevel> levels;
  int anchors_per_level = 0;
  int classes = 0;
};

using kernels::Targets;

// Writes this rank's part of the three loss terms (kernels/math/anchor_head.h), and the gradient of
// their sum x the batch size x *loss_scale. A non-finite logit that the loss reads makes it non-finite.
struct AnchorLoss {
  AnchorHead head;
  Targets targets;
  LossSettings settings;
  const float* loss_scale = nullptr;  // may be null without grad_logits
  double* terms = nullptr;            // LossRecord::pending
  Peers peers;
};

// Ends a batch's losses: sums the pending terms over the ranks, and adds them to the record.
struct RecordLoss {
  LossRecord* record = nullptr;
  Peers peers;
};

// `predictions` is (image, row, 5 + classes), with rows in the order level, anchor, y, x.
// A row is the box's centre and size in pixels, then the sigmoid of each other logit.
struct AnchorDecode {
  AnchorHead head;
  float* predictions = nullptr;
};

// Convolution weights of one shape, each as a row-major matrix with a row for each output channel.
struct WeightMatrices {
  static constexpr int kMaxCount = 16;

  int rows = 0, columns = 0;
  int count = 0;
  int64_t offsets[kMaxCount] = {};  // into the values; multiples of 8
  float gain = 1;                   // of their step
};

// One optimizer step, which happens completely or not at all (kernels/math/optimizer.h).
// If the gradients and the staged batch norm statistics are all finite, it clips the gradients, updates the values,
// commits the statistics, updates the EMA of both, and refreshes the 16-bit working copy. Otherwise it resets the
// staged statistics to the committed ones, and changes nothing else but `state`. Either way the gradients end as zeros.
// Every count is a multiple of 8, and may be 0.
struct Update {
  int64_t group_ends[kParameterGroups] = {};
  float* values = nullptr;
  float* gradients = nullptr;  // times state->loss_scale
  float* first_moments = nullptr;
  float* second_moments = nullptr;  // null for SGD; in MuSGD, Muon's momentum
  float* average_values = nullptr;
  void* working_copy = nullptr;  // null in fp32
  DType working_dtype = DType::f32;

  int64_t statistics_count = 0;
  float* statistics = nullptr;
  float* staged_statistics = nullptr;
  float* average_statistics = nullptr;

  const UpdateSettings* settings = nullptr;
  UpdateState* state = nullptr;

  const uint8_t* boosted = nullptr;          // optional: a flag for each kValuesPerBoostFlag values
  std::span<const WeightMatrices> matrices;  // in host memory: those that Muon moves, and so none but in MuSGD
  float* workspace = nullptr;                // the largest MuonWorkspace of those (kernels/muon.h)
};

// Ops with headers of their own in kernels/.
struct AddBias;
struct BiasGradient;
struct MaskLoss;
struct SemanticLoss;
struct Attention;
struct AttentionBackward;
struct AssignCells;
struct AnchorFreeLoss;
struct AnchorFreeDecode;
struct KeypointLoss;
struct KeypointLikelihood;
struct SelectTopK;
struct Render;

template <class... Ops>
using PointerToOneOf = std::variant<const Ops*...>;

// The list of all ops. To add one, define its struct above, list it here, and specialise cpu::run() in a file of
// kernels/cpu/ and gpu::enqueue() in a file of kernels/gpu/ops/. A missing kernel is a link error.
using Any = PointerToOneOf<ScaleImages, Add, Cast, Compare, BatchStatistics, NormAct, NormActBackward, Activate,
                           ActivateBackward, MaxPool, MaxPoolBackward, AveragePool, AveragePoolBackward, Upsample,
                           UpsampleBackward, Attention, AttentionBackward, AnchorLoss, AnchorDecode, RecordLoss,
                           AssignCells, AnchorFreeLoss, AnchorFreeDecode, SelectTopK, Render, Update, AddBias,
                           BiasGradient, MaskLoss, SemanticLoss, KeypointLoss, KeypointLikelihood>;

}  // namespace yolamp::kernels::op

namespace yolamp {
namespace op = kernels::op;
}
