#include <algorithm>

#include "kernels/bias.h"
#include "kernels/gpu/ops/reduce.cuh"

namespace yolamp::kernels::gpu {
namespace {

template <class T>
__global__ void scale_images(const uint8_t* images, int given, View<T> output, Extent extent) {
  const int channel = own_column() * kLanes<T>;
  if (channel >= extent.channels) return;
  for (unsigned pixel = first_pixel(); pixel < extent.pixels; pixel += pixel_step()) {
    Pack<T> values{};
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) {
      if (channel + i < given) values[i] = static_cast<float>(images[int64_t{given} * pixel + channel + i]) / 255;
    }
    output.write(pixel, channel, values);
  }
}

template <class T>
__global__ void add(View<T> first, View<T> second, View<T> output, Extent extent) {
  const int channel = own_column() * kLanes<T>;
  if (channel >= extent.channels) return;
  for (unsigned pixel = first_pixel(); pixel < extent.pixels; pixel += pixel_step()) {
    Pack<T> values = first.read(pixel, channel);
    if (second.data != nullptr) values += second.read(pixel, channel);
    output.write(pixel, channel, values);
  }
}

template <class T>
__global__ void cast(const float* input, T* output, int64_t count) {
  for (int64_t i = first_item() * kLanes<T>; i < count; i += item_step() * kLanes<T>) {
    store(output + i, load<kLanes<T>>(input + i));
  }
}

template <class T>
__global__ void accumulate(const T* values, float* sums, int64_t count) {
  for (int64_t i = first_item() * kLanes<T>; i < count; i += item_step() * kLanes<T>) {
    Pack<T> sum = load<kLanes<T>>(sums + i);
    sum += load<kLanes<T>>(values + i);
    store(sums + i, sum);
  }
}

template <class T>
__global__ void shift_channels(View<T> tensor, const float* bias, Extent extent) {
  const int channel = own_column() * kLanes<T>;
  if (channel >= extent.channels) return;
  const Pack<T> shift = load<kLanes<T>>(bias + channel);
  for (unsigned pixel = first_pixel(); pixel < extent.pixels; pixel += pixel_step()) {
    Pack<T> values = tensor.read(pixel, channel);
    values += shift;
    tensor.write(pixel, channel, values);
  }
}

template <class T>
__global__ void sum_channels(View<T> tensor, Extent extent, float* partials) {
  const int channel = own_column() * kLanes<T>;
  Pack<T> sums{};
  for (unsigned pixel = first_pixel(); pixel < extent.pixels && channel < extent.channels; pixel += pixel_step()) {
    sums += tensor.read(pixel, channel);
  }
  store_strip_sums(sums, extent.channels, partials);
}

__global__ void finish_channel_sums(const float* partials, int strips, int channels, float* sums) {
  const float total = sum_over_strips(partials, strips, channels);
  if (threadIdx.y == 0) sums[own_column()] += total;
}

// `workspace` has room for each of the grid's strips.
void add_channel_sums(Stream& stream, const Grid& grid, const Tensor& tensor, float* workspace, float* sums) {
  require_alike({tensor});
  with_type(tensor.dtype, [&]<class T>(T) {
    launch(stream, "sum_channels", sum_channels<T>, grid, view<T>(tensor), extent_of(tensor), workspace);
  });
  add_strips(stream, workspace, static_cast<int>(grid.blocks.y), tensor.shape.c, sums);
}

}  // namespace

template <>
void enqueue(Stream& stream, const op::ScaleImages& op) {
  require_alike({op.output});
  require_that(op.images.dtype == DType::u8 && op.images.pitch == op.images.shape.c &&
                   op.images.shape.c <= op.output.shape.c && op.images.shape.pixels() == op.output.shape.pixels(),
               "images are packed bytes of the output's size");
  with_type(op.output.dtype, [&]<class T>(T) {
    launch(stream, "scale_images", scale_images<T>, pixel_grid(stream, op.output),
           static_cast<const uint8_t*>(op.images.data), op.images.shape.c, view<T>(op.output), extent_of(op.output));
  });
}

template <>
void enqueue(Stream& stream, const op::Add& op) {
  require_alike({op.output, op.first, op.second});
  with_type(op.output.dtype, [&]<class T>(T) {
    launch(stream, "add", add<T>, pixel_grid(stream, op.output), view<T>(op.first), view<T>(op.second),
           view<T>(op.output), extent_of(op.output));
  });
}

template <>
void enqueue(Stream& stream, const op::Cast& op) {
  require_that(op.count % kChannelAlignment == 0, "a cast is of whole packs");
  with_type(op.dtype, [&]<class T>(T) {
    launch(stream, "cast", cast<T>, flat_grid(stream, op.count / kLanes<T>), op.input, static_cast<T*>(op.output),
           op.count);
  });
}

template <>
void enqueue(Stream& stream, const op::AddBias& op) {
  require_alike({op.tensor});
  with_type(op.tensor.dtype, [&]<class T>(T) {
    launch(stream, "shift_channels", shift_channels<T>, pixel_grid(stream, op.tensor), view<T>(op.tensor), op.bias,
           extent_of(op.tensor));
  });
}

template <>
void enqueue(Stream& stream, const op::BiasGradient& op) {
  Grid grid = pixel_grid(stream, op.grad_output, kReduceBlocks);
  grid.blocks.y = std::min(grid.blocks.y, unsigned{op::BiasGradient::kMaxStrips});
  add_channel_sums(stream, grid, op.grad_output, op.workspace, op.grad_bias);
}

void add_to_floats(Stream& stream, const void* values, DType dtype, int64_t count, float* sums) {
  require_that(count % kChannelAlignment == 0, "a sum is of whole packs");
  with_type(dtype, [&]<class T>(T) {
    launch(stream, "accumulate", accumulate<T>, flat_grid(stream, count / kLanes<T>), static_cast<const T*>(values),
           sums, count);
  });
}

size_t bias_workspace_bytes(const Stream& stream, const ConvSpec& spec) {
  if (!spec.bias || spec.pass != ConvPass::weight_gradient) return 0;
  const Grid grid = pixel_grid(stream, Tensor::packed(nullptr, spec.dtype, spec.output()), kReduceBlocks);
  return sizeof(float) * grid.blocks.y * spec.output_channels;
}

void apply_bias(Stream& stream, const ConvSpec& spec, const ConvOperands& operands) {
  if (!spec.bias || spec.pass == ConvPass::input_gradient) return;
  const Tensor output = Tensor::packed(operands.output, spec.dtype, spec.output());
  if (spec.pass == ConvPass::forward) {
    enqueue(stream, op::AddBias{output, operands.bias});
  } else {
    add_channel_sums(stream, pixel_grid(stream, output, kReduceBlocks), output, static_cast<float*>(operands.workspace),
                     operands.bias);
  }
}

void add_strips(Stream& stream, const float* partials, int strips, int count, float* sums) {
  launch(stream, "finish_channel_sums", finish_channel_sums, channel_grid(count), partials, strips, count, sums);
}

Status probe_kernels() { return kernel_available(finish_channel_sums); }

}  // namespace yolamp::kernels::gpu
