#include "kernels/cuda/ops/reduce.cuh"
#include "kernels/peers.h"

// Two passes over the activation forward (statistics, then normalise and activate), and two backward.
namespace yolamp::cuda {
namespace {

// Of one channel over some of the pixels.
struct Moments {
  float mean;
  float squares;  // the sum of (x - mean)^2
};

// How many pixels the threads of `row` visit, where rows are counted through the whole grid.
__device__ unsigned pixels_of_row(unsigned row, unsigned pixels) {
  return (pixels + pixel_step() - 1 - row) / pixel_step();
}

// Each thread shifts its sums by its own first value, and the parts are merged about their common mean (Chan et al.,
// 1979). An outlier can then spoil only one thread's few terms, which it outweighs.
template <class T>
__global__ void measure_strips(View<T> input, Extent extent, Moments* partials, unsigned* strip_pixels) {
  __shared__ Moments shared[kBlockThreads * kLanes<T>];
  __shared__ unsigned row_pixels[kBlockThreads];
  const int channel = own_column() * kLanes<T>;
  const unsigned count = pixels_of_row(first_pixel(), extent.pixels);
  Pack<T> shift{};
  Lanes<Pair<float>, kLanes<T>> sums{};
  if (channel < extent.channels && count > 0) {
    shift = input.read(first_pixel(), channel);
#pragma unroll 4
    for (unsigned visit = 1; visit < count; ++visit) {
      const Pack<T> values = input.read(first_pixel() + visit * pixel_step(), channel);
#pragma unroll
      for (int i = 0; i < kLanes<T>; ++i) {
        const float difference = values[i] - shift[i];
        sums[i] += Pair<float>{difference, difference * difference};
      }
    }
  }
  const float share = count > 0 ? 1 / static_cast<float>(count) : 0;
#pragma unroll
  for (int i = 0; i < kLanes<T>; ++i) {
    const float offset = sums[i].first * share;
    shared[thread_in_block() * kLanes<T> + i] = {shift[i] + offset, sums[i].second - sums[i].first * offset};
  }
  if (threadIdx.x == 0) row_pixels[threadIdx.y] = count;
  __syncthreads();

  // From here on a thread has one channel of the tile.
  const int tile_channels = static_cast<int>(blockDim.x) * kLanes<T>;
  const int merged_channel = static_cast<int>(blockIdx.x) * tile_channels + thread_in_block();
  if (thread_in_block() >= tile_channels || merged_channel >= extent.channels) return;
  const Moments* column = shared + thread_in_block();
  unsigned total = 0;
  float offset = 0;
  for (unsigned row = 0; row < blockDim.y; ++row) {
    total += row_pixels[row];
    offset += static_cast<float>(row_pixels[row]) * (column[row * tile_channels].mean - column[0].mean);
  }
  Moments merged{column[0].mean + offset / static_cast<float>(total), 0};
  for (unsigned row = 0; row < blockDim.y; ++row) {
    const Moments part = column[row * tile_channels];
    const float difference = part.mean - merged.mean;
    merged.squares += part.squares + static_cast<float>(row_pixels[row]) * difference * difference;
  }
  partials[blockIdx.y * extent.channels + merged_channel] = merged;
  if (merged_channel == 0) strip_pixels[blockIdx.y] = total;
}

// With `for_peers`, leaves each channel's sums of x and x^2 there, and stores no statistics.
__global__ void finish_statistics(const Moments* partials, const unsigned* strip_pixels, int strips, Extent extent,
                                  ChannelStatistics statistics, Pair<double>* for_peers) {
  const int channel = own_column();
  const double shift = partials[channel].mean;
  Pair<double> total = sum_over_strips(strips, [&](int strip) {
    const Moments part = partials[strip * extent.channels + channel];
    const double difference = part.mean - shift;
    const double sum = strip_pixels[strip] * difference;
    return Pair<double>{sum, part.squares + sum * difference};
  });
  if (threadIdx.y != 0) return;
  if (for_peers == nullptr) {
    store_statistics(statistics, channel, shift, total.first, total.second, extent.pixels);
    return;
  }
  remove_shift(shift, extent.pixels, total.first, total.second);
  for_peers[channel] = total;
}

__global__ void store_batch_statistics(const Pair<double>* sums, int channels, double pixels,
                                       ChannelStatistics statistics) {
  for (int64_t channel = first_item(); channel < channels; channel += item_step()) {
    store_statistics(statistics, static_cast<int>(channel), 0, sums[channel].first, sums[channel].second, pixels);
  }
}

// The parameters of one thread's channels.
template <class T>
struct ChannelNorm {
  Pack<T> mean, inverse, gamma, beta;

  __device__ ChannelNorm(const Normalization& norm, int channel)
      : mean(load<kLanes<T>>(norm.mean + channel)),
        inverse(),
        gamma(load<kLanes<T>>(norm.gamma + channel)),
        beta(load<kLanes<T>>(norm.beta + channel)) {
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) inverse[i] = inverse_deviation(norm, channel + i);
  }
  __device__ float standardise(int i, float x) const { return (x - mean[i]) * inverse[i]; }
  __device__ float scale(int i, float standard) const { return standard * gamma[i] + beta[i]; }
};

template <class T>
__global__ void norm_act(View<T> input, Normalization parameters, Activation activation, View<T> residual,
                         View<T> output, View<T> output_copy, Extent extent) {
  const int channel = own_column() * kLanes<T>;
  if (channel >= extent.channels) return;
  const ChannelNorm<T> norm(parameters, channel);
  for (unsigned pixel = first_pixel(); pixel < extent.pixels; pixel += pixel_step()) {
    Pack<T> values = input.read(pixel, channel);
    const Pack<T> skipped = residual.data != nullptr ? residual.read(pixel, channel) : Pack<T>{};
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) {
      values[i] = activate(activation, norm.scale(i, norm.standardise(i, values[i]))) + skipped[i];
    }
    output.write(pixel, channel, values);
    if (output_copy.data != nullptr) output_copy.write(pixel, channel, values);
  }
}

// What both backward passes read.
template <class T>
struct BackwardInputs {
  View<T> input, grad_output, grad_output_extra;
  Normalization parameters;
  Activation activation;
  Extent extent;

  // Gives the standardised input, and the gradient by the activation's input.
  __device__ Pair<Pack<T>> read(const ChannelNorm<T>& norm, unsigned pixel, int channel) const {
    Pack<T> standard = input.read(pixel, channel);
    Pack<T> gradient = grad_output.read(pixel, channel);
    if (grad_output_extra.data != nullptr) gradient += grad_output_extra.read(pixel, channel);
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) {
      standard[i] = norm.standardise(i, standard[i]);
      gradient[i] *= activation_slope(activation, norm.scale(i, standard[i]));
    }
    return {standard, gradient};
  }
};

// The sums are the gradients of beta and of gamma.
template <class T>
__global__ void sum_norm_gradients(BackwardInputs<T> inputs, Pair<float>* partials) {
  const int channel = own_column() * kLanes<T>;
  Lanes<Pair<float>, kLanes<T>> sums{};
  if (channel < inputs.extent.channels) {
    const ChannelNorm<T> norm(inputs.parameters, channel);
    for (unsigned pixel = first_pixel(); pixel < inputs.extent.pixels; pixel += pixel_step()) {
      const auto [standard, gradient] = inputs.read(norm, pixel, channel);
#pragma unroll
      for (int i = 0; i < kLanes<T>; ++i) sums[i] += Pair<float>{gradient[i], gradient[i] * standard[i]};
    }
  }
  store_strip_sums(sums, inputs.extent.channels, partials);
}

// `means` gets each channel's two sums over the whole batch's pixel count, as two rows, which the peers' add to.
__global__ void finish_norm_gradients(const Pair<float>* partials, int strips, Extent extent, double pixels,
                                      float* grad_gamma, float* grad_beta, float* means) {
  const int channel = own_column();
  const Pair<double> total =
      sum_over_strips(strips, [&](int strip) { return partials[strip * extent.channels + channel]; });
  if (threadIdx.y != 0) return;
  means[channel] = static_cast<float>(total.first / pixels);
  means[extent.channels + channel] = static_cast<float>(total.second / pixels);
  if (grad_beta != nullptr) grad_beta[channel] += static_cast<float>(total.first);
  if (grad_gamma != nullptr) grad_gamma[channel] += static_cast<float>(total.second);
}

template <class T>
__global__ void norm_act_backward(BackwardInputs<T> inputs, const float* means, View<T> grad_input) {
  const int channel = own_column() * kLanes<T>;
  if (channel >= inputs.extent.channels) return;
  const ChannelNorm<T> norm(inputs.parameters, channel);
  const Pack<T> mean_gradient = load<kLanes<T>>(means + channel);
  const Pack<T> mean_product = load<kLanes<T>>(means + inputs.extent.channels + channel);
  for (unsigned pixel = first_pixel(); pixel < inputs.extent.pixels; pixel += pixel_step()) {
    auto [standard, gradient] = inputs.read(norm, pixel, channel);
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) {
      gradient[i] = (gradient[i] - mean_gradient[i] - standard[i] * mean_product[i]) * norm.gamma[i] * norm.inverse[i];
    }
    grad_input.write(pixel, channel, gradient);
  }
}

}  // namespace

void enqueue(Stream& stream, const op::BatchStatistics& op) {
  require_alike({op.input});
  const Grid grid = pixel_grid(stream, op.input, kReduceBlocks);
  const Extent extent = extent_of(op.input);
  const int strips = static_cast<int>(grid.blocks.y);
  const size_t count = static_cast<size_t>(strips) * extent.channels;
  const bool has_peers = op.peers.communicator != nullptr;
  auto* sums = static_cast<Pair<double>*>(
      stream.scratch(extent.channels * sizeof(Pair<double>) + count * sizeof(Moments) + strips * sizeof(unsigned)));
  auto* partials = reinterpret_cast<Moments*>(sums + extent.channels);
  auto* strip_pixels = reinterpret_cast<unsigned*>(partials + count);
  with_type(op.input.dtype, [&]<class T>(T) {
    launch(stream, "measure_strips", measure_strips<T>, grid, view<T>(op.input), extent, partials, strip_pixels);
  });
  launch(stream, "finish_statistics", finish_statistics, channel_grid(extent.channels), partials, strip_pixels, strips,
         extent, op.statistics, has_peers ? sums : nullptr);
  if (!has_peers) return;
  sum_over(op.peers, reinterpret_cast<double*>(sums), int64_t{2} * extent.channels);
  launch(stream, "store_batch_statistics", store_batch_statistics, flat_grid(stream, extent.channels), sums,
         extent.channels, static_cast<double>(batch_pixels(op.peers, op.input.shape)), op.statistics);
}

void enqueue(Stream& stream, const op::NormAct& op) {
  require_alike({op.input, op.residual, op.output, op.output_copy});
  with_type(op.input.dtype, [&]<class T>(T) {
    launch(stream, "norm_act", norm_act<T>, pixel_grid(stream, op.input), view<T>(op.input), op.norm, op.activation,
           view<T>(op.residual), view<T>(op.output), view<T>(op.output_copy), extent_of(op.input));
  });
}

void enqueue(Stream& stream, const op::NormActBackward& op) {
  require_alike({op.input, op.grad_output, op.grad_output_extra, op.grad_input});
  const Grid grid = pixel_grid(stream, op.input, kReduceBlocks);
  const Extent extent = extent_of(op.input);
  const int strips = static_cast<int>(grid.blocks.y);
  const size_t count = static_cast<size_t>(strips) * extent.channels;
  auto* partials = static_cast<Pair<float>*>(stream.scratch((count + extent.channels) * sizeof(Pair<float>)));
  auto* means = reinterpret_cast<float*>(partials + count);
  with_type(op.input.dtype, [&]<class T>(T) {
    const BackwardInputs<T> inputs{view<T>(op.input), view<T>(op.grad_output), view<T>(op.grad_output_extra),
                                   op.norm,           op.activation,           extent};
    launch(stream, "sum_norm_gradients", sum_norm_gradients<T>, grid, inputs, partials);
    launch(stream, "finish_norm_gradients", finish_norm_gradients, channel_grid(extent.channels), partials, strips,
           extent, static_cast<double>(batch_pixels(op.peers, op.input.shape)), op.grad_gamma, op.grad_beta, means);
    sum_over(op.peers, means, int64_t{2} * extent.channels);
    launch(stream, "norm_act_backward", norm_act_backward<T>, pixel_grid(stream, op.input), inputs, means,
           view<T>(op.grad_input));
  });
}

}  // namespace yolamp::cuda
