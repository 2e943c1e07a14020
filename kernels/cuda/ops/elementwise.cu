#include "kernels/cuda/ops/reduce.cuh"

namespace yolamp::cuda {
namespace {

template <class T>
__global__ void scale_images(const uint8_t* images, View<T> output, Extent extent) {
  const int channel = own_column() * kLanes<T>;
  if (channel >= extent.channels) return;
  for (unsigned pixel = first_pixel(); pixel < extent.pixels; pixel += pixel_step()) {
    Pack<T> values{};
    if (channel == 0) {
#pragma unroll
      for (int i = 0; i < 3; ++i) values[i] = static_cast<float>(images[int64_t{3} * pixel + i]) / 255;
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
__global__ void sum_channels(View<T> tensor, Extent extent, Pair<float>* partials) {
  const int channel = own_column() * kLanes<T>;
  Lanes<Pair<float>, kLanes<T>> sums{};
  for (unsigned pixel = first_pixel(); pixel < extent.pixels && channel < extent.channels; pixel += pixel_step()) {
    const Pack<T> values = tensor.read(pixel, channel);
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) sums[i].first += values[i];
  }
  store_strip_sums(sums, extent.channels, partials);
}

__global__ void finish_channel_sums(const Pair<float>* partials, int strips, int channels, float* sums) {
  const int channel = own_column();
  const Pair<double> total = sum_over_strips(strips, [&](int strip) { return partials[strip * channels + channel]; });
  if (threadIdx.y == 0) sums[channel] += static_cast<float>(total.first);
}

}  // namespace

void enqueue(Stream& stream, const op::ScaleImages& op) {
  require_alike({op.output});
  require_that(
      op.images.dtype == DType::u8 && op.images.pitch == 3 && op.images.shape.pixels() == op.output.shape.pixels(),
      "images are packed RGB bytes of the output's size");
  with_type(op.output.dtype, [&]<class T>(T) {
    launch(stream, "scale_images", scale_images<T>, pixel_grid(stream, op.output),
           static_cast<const uint8_t*>(op.images.data), view<T>(op.output), extent_of(op.output));
  });
}

void enqueue(Stream& stream, const op::Add& op) {
  require_alike({op.output, op.first, op.second});
  with_type(op.output.dtype, [&]<class T>(T) {
    launch(stream, "add", add<T>, pixel_grid(stream, op.output), view<T>(op.first), view<T>(op.second),
           view<T>(op.output), extent_of(op.output));
  });
}

void enqueue(Stream& stream, const op::Cast& op) {
  require_that(op.count % kChannelAlignment == 0, "a cast is of whole packs");
  with_type(op.dtype, [&]<class T>(T) {
    launch(stream, "cast", cast<T>, flat_grid(stream, op.count / kLanes<T>), op.input, static_cast<T*>(op.output),
           op.count);
  });
}

void add_to_floats(Stream& stream, const void* values, DType dtype, int64_t count, float* sums) {
  require_that(count % kChannelAlignment == 0, "a sum is of whole packs");
  with_type(dtype, [&]<class T>(T) {
    launch(stream, "accumulate", accumulate<T>, flat_grid(stream, count / kLanes<T>), static_cast<const T*>(values),
           sums, count);
  });
}

void add_bias(Stream& stream, const Tensor& tensor, const float* bias) {
  require_alike({tensor});
  with_type(tensor.dtype, [&]<class T>(T) {
    launch(stream, "shift_channels", shift_channels<T>, pixel_grid(stream, tensor), view<T>(tensor), bias,
           extent_of(tensor));
  });
}

void add_channel_sums(Stream& stream, const Tensor& tensor, float* sums) {
  require_alike({tensor});
  const Grid grid = pixel_grid(stream, tensor, kReduceBlocks);
  const int strips = static_cast<int>(grid.blocks.y);
  const int channels = tensor.shape.c;
  auto* partials = static_cast<Pair<float>*>(stream.scratch(sizeof(Pair<float>) * strips * channels));
  with_type(tensor.dtype, [&]<class T>(T) {
    launch(stream, "sum_channels", sum_channels<T>, grid, view<T>(tensor), extent_of(tensor), partials);
  });
  launch(stream, "finish_channel_sums", finish_channel_sums, channel_grid(channels), partials, strips, channels, sums);
}

cudaError_t probe_kernels() { return kernel_available(finish_channel_sums); }

}  // namespace yolamp::cuda
