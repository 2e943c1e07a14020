#pragma once

#include <vector>

#include "kernels/math/loss.h"
#include "tests/kernels/ops/harness/expected.h"

// The losses of masks in double precision, with a whole mask for each matched cell.
namespace yolamp::testing {

using namespace kernels;

struct MaskLevel {
  Shape shape;
  Floats coefficients;
  std::vector<int> matches;  // for each cell, its target's index within the image, or -1
};

struct MaskProblem {
  std::vector<MaskLevel> levels;
  std::vector<std::vector<Target>> targets;  // by image
  Shape mask_shape, map_shape;
  Floats prototypes, semantic_logits;
  std::vector<MaskOwner> owners;
  int prototype_count = 0;
  int classes = 0;
  float gain = 0;
  float weight = 1;
  float loss_scale = 1;

  int match_count() const;
};

struct ExpectedMaskLoss {
  Expected term;
  std::vector<Expectation> gradients;
};

// The gradients are each level's coefficients', and then the prototypes'.
ExpectedMaskLoss reference_mask_loss(const MaskProblem& problem);
// It has one gradient.
ExpectedMaskLoss reference_semantic_loss(const MaskProblem& problem);

}  // namespace yolamp::testing
