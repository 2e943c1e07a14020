#pragma once

#include "kernels/cuda/ops/kernel.cuh"

// Sums in a fixed order. Every thread of a block must call these.
namespace yolamp::cuda {

__device__ inline int thread_in_block() { return static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x); }
__device__ inline int threads_in_block() { return static_cast<int>(blockDim.x * blockDim.y); }
__device__ inline int block_in_grid() { return static_cast<int>(blockIdx.y * gridDim.x + blockIdx.x); }

// Most reductions here take two sums at once.
template <class T>
struct Pair {
  T first, second;

  template <class U>
  __device__ void operator+=(const Pair<U>& other) {
    first += other.first;
    second += other.second;
  }
};

// The block's total, in its thread 0.
__device__ inline Pair<double> sum_over_block(Pair<double> own) {
  constexpr int kGatherers = 16;
  __shared__ Pair<double> shared[kBlockThreads];
  const int thread = thread_in_block();
  shared[thread] = own;
  __syncthreads();
  if (thread < kGatherers) {
    for (int other = thread + kGatherers; other < threads_in_block(); other += kGatherers) own += shared[other];
    shared[thread] = own;
  }
  __syncthreads();
  if (thread == 0) {
    for (int other = 1; other < kGatherers; ++other) own += shared[other];
  }
  __syncthreads();
  return own;
}

// The second stage, in a single block: the total of what the first stage's blocks left, in thread 0.
__device__ inline Pair<double> sum_partials(const Pair<double>* partials, int count) {
  Pair<double> own{};
  for (int i = thread_in_block(); i < count; i += threads_in_block()) own += partials[i];
  return sum_over_block(own);
}

// The first stage of sums by channel, in a pixel_grid(): adds the block's rows up into its strip of `partials`.
template <int N>
__device__ inline void store_strip_sums(const Lanes<Pair<float>, N>& own, int channels, Pair<float>* partials) {
  __shared__ Pair<float> shared[kBlockThreads * N];
#pragma unroll
  for (int i = 0; i < N; ++i) shared[thread_in_block() * N + i] = own[i];
  __syncthreads();
  const int tile_channels = static_cast<int>(blockDim.x) * N;
  const int channel = static_cast<int>(blockIdx.x) * tile_channels + thread_in_block();
  if (thread_in_block() >= tile_channels || channel >= channels) return;
  Pair<float> sum{};
  for (int row = 0; row < static_cast<int>(blockDim.y); ++row) sum += shared[row * tile_channels + thread_in_block()];
  partials[blockIdx.y * channels + channel] = sum;
}

// For the second stage: own_column() is the channel, and a block's rows share the strips.
inline Grid channel_grid(int channels) {
  return {dim3(channels / kChannelAlignment), dim3(kChannelAlignment, kBlockThreads / kChannelAlignment)};
}

// The total of term(strip) over all strips, in the threads of row 0.
template <class Term>
__device__ inline Pair<double> sum_over_strips(int strips, Term term) {
  __shared__ Pair<double> shared[kBlockThreads];
  Pair<double> own{};
  for (int strip = static_cast<int>(threadIdx.y); strip < strips; strip += static_cast<int>(blockDim.y)) {
    own += term(strip);
  }
  shared[thread_in_block()] = own;
  __syncthreads();
  if (threadIdx.y == 0) {
    for (unsigned row = 1; row < blockDim.y; ++row) own += shared[row * blockDim.x + threadIdx.x];
  }
  return own;
}

}  // namespace yolamp::cuda
