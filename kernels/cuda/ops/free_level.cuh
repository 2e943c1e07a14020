#pragma once

#include "kernels/cuda/ops/free_ops.h"
#include "kernels/cuda/ops/kernel.cuh"
#include "kernels/free_head.h"

namespace yolamp::cuda {

// One level of an op::FreeHead as a kernel sees it.
template <class T>
struct FreeViews {
  View<T> boxes, scores, grad_boxes, grad_scores;

  __device__ float distance(unsigned pixel, int side, int bins) const {
    constexpr int kUsualBins = 16;
    const T* logits = boxes.at(pixel, side * bins);
    if (bins != kUsualBins) return predicted_distance(bins, [&](int bin) { return widen(logits[bin]); });
    const Lanes<float, kUsualBins> held = load<kUsualBins>(logits);
    return predicted_distance(kUsualBins, [&](int bin) { return held[bin]; });
  }
};

template <class T>
FreeViews<T> views_of(const op::FreeLevel& level) {
  require_alike({level.boxes, level.grad_boxes});
  require_alike({level.scores, level.grad_scores});
  return {view<T>(level.boxes), view<T>(level.scores), view<T>(level.grad_boxes), view<T>(level.grad_scores)};
}

}  // namespace yolamp::cuda
