#pragma once

#include <span>
#include <vector>

#include "kernels/math/candidates.h"
#include "kernels/tensor.h"

namespace yolamp::tasks {

// What post-processing needs of the network's outputs for one image, on the host. See Runner::outputs().
struct ImageOutputs {
  std::vector<kernels::BoxCandidate> candidates;
  int extra_width = 0;
  std::vector<float> extras;  // a row for each prediction
  Shape prototype_shape;      // with padded channels
  std::vector<float> prototypes;
  int mask_stride = 0;

  std::span<const float> extras_of(const kernels::BoxCandidate& candidate) const {
    return std::span(extras).subspan(static_cast<size_t>(candidate.row) * extra_width, extra_width);
  }
};

}  // namespace yolamp::tasks
