#pragma once

#include <vector>

#include "kernels/math/loss.h"
#include "tests/kernels/ops/harness/expected.h"

// The keypoints' losses in double precision, from their definitions, with gradients by automatic differentiation.
namespace yolamp::testing {

using namespace kernels;

// Channels are padded.
struct KeypointLevel {
  Shape shape, sigma_shape;
  Floats logits, sigmas;
  std::vector<int> objects;  // the index of each pixel's object, or -1
  float stride = 0;
};

struct KeypointProblem {
  Extras extras;
  std::vector<KeypointLevel> levels;
  std::vector<Target> objects;
  std::vector<TargetKeypoint> keypoints;  // of each object in turn
  // YOLO26 only: by coupling, scale or shift, and layer, the weight and then the bias. Each side is padded to 8.
  std::vector<Floats> flow;
  LossSettings settings;
  float weight = 1;
  float loss_scale = 1;

  int matches() const;
};

struct ExpectedKeypointLoss {
  Expectation terms;  // location, visibility and likelihood
  std::vector<Expectation> grad_logits, grad_sigmas, grad_flow;
  int points = 0;                       // labelled keypoints of matched cells
  std::vector<double> likelihood_sums;  // by image, before the term is kept from being negative
};

// The likelihood's gradient is added to one that has been rounded to `dtype`.
ExpectedKeypointLoss reference_loss(const KeypointProblem& problem, DType dtype);

}  // namespace yolamp::testing
