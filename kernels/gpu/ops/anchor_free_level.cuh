#pragma once

#include "kernels/anchor_free_head.h"
#include "kernels/gpu/ops/kernel.cuh"

namespace yolamp::kernels::gpu {

// One level of an op::AnchorFreeHead as a kernel sees it.
template <class T>
struct AnchorFreeViews {
  View<T> boxes, scores, grad_boxes, grad_scores, extras, grad_extras;

  __device__ float distance(unsigned pixel, int side, int bins) const {
    constexpr int kUsualBins = 16;
    const T* logits = boxes.at(pixel, side * bins);
    if (bins != kUsualBins) return predicted_distance(bins, [&](int bin) { return widen(logits[bin]); });
    const Lanes<float, kUsualBins> loaded = load<kUsualBins>(logits);
    return predicted_distance(kUsualBins, [&](int bin) { return loaded[bin]; });
  }
};

template <class T>
AnchorFreeViews<T> views_of(const op::AnchorFreeLevel& level) {
  require_alike({level.boxes, level.grad_boxes});
  require_alike({level.scores, level.grad_scores});
  if (level.extras) require_alike({level.extras, level.grad_extras});
  return {view<T>(level.boxes),       view<T>(level.scores), view<T>(level.grad_boxes),
          view<T>(level.grad_scores), view<T>(level.extras), view<T>(level.grad_extras)};
}

template <class T>
struct HeadViews {
  AnchorFreeViews<T> levels[kMaxAnchorFreeLevels];
};

template <class T>
HeadViews<T> views_of(const op::AnchorFreeHead& head) {
  HeadViews<T> views{};
  for (size_t i = 0; i < head.levels.size(); ++i) views.levels[i] = views_of<T>(head.levels[i]);
  return views;
}

// The Access of HeadLogits.
template <class T>
struct Access {
  __device__ static float read(const void* data, int64_t index) { return widen(static_cast<const T*>(data)[index]); }
  __device__ static ChannelPack read_pack(const void* data, int64_t first) {
    return same_bits<ChannelPack>(load<ChannelPack::kCount>(static_cast<const T*>(data) + first));
  }
  __device__ static void raise(SortKey& slot, SortKey value) { atomicMax(&slot, value); }
  __device__ static void add(int& slot, int value) { atomicAdd(&slot, value); }
};

template <class T>
HeadLogits<Access<T>> logits_of(const op::AnchorFreeHead& head) {
  return {grid_of(head), planes_of(head)};
}

// An op::LossOperands as a kernel sees it.
template <class T>
struct AssignedHead {
  HeadLogits<Access<T>> logits;
  HeadViews<T> views;
  Targets targets;
  Assignment assignment;
  LossSettings settings;
  GradientScale scale;
};

template <class T>
AssignedHead<T> assigned_head(const op::LossOperands& op) {
  return {logits_of<T>(op.head), views_of<T>(op.head), op.targets, op.assignment, op.settings, op.gradient_scale()};
}

}  // namespace yolamp::kernels::gpu
