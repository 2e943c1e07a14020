#pragma once

#include "common/task.h"
#include "kernels/math/activation.h"

// What a cell of the anchor-free head predicts besides its box and classes: an angle, mask coefficients or keypoints.
namespace yolamp::kernels {

constexpr float kPi = 3.14159265F;

struct ValueAndSlope {
  float value;
  float slope;
};

struct Extras {
  TaskKind task = TaskKind::detect;
  int channels = 0;
  int keypoint_values = 0;  // x and y, and if there are three, the visibility's logit
  // YOLO26 predicts angles and keypoints directly, and assigns cells by their keypoints or masks too.
  bool as_yolo26 = false;

  YOLAMP_HOST_DEVICE int keypoints() const { return channels / keypoint_values; }

  // In radians.
  YOLAMP_HOST_DEVICE ValueAndSlope angle(float logit) const {
    if (as_yolo26) return {logit, 1};
    const float share = sigmoid(logit);
    return {(share - 0.25F) * kPi, share * (1 - share) * kPi};
  }

  // A keypoint's x or y in cells, given that coordinate of the cell that predicts it.
  YOLAMP_HOST_DEVICE ValueAndSlope keypoint_coordinate(float logit, int cell) const {
    const auto corner = static_cast<float>(cell);
    return as_yolo26 ? ValueAndSlope{logit + corner + 0.5F, 1} : ValueAndSlope{2 * logit + corner, 2};
  }

  // What a channel predicts in the cell at (x, y): radians, a coefficient, pixels or a probability.
  YOLAMP_HOST_DEVICE float decoded(int channel, float logit, int x, int y, float stride) const {
    if (task == TaskKind::obb) return angle(logit).value;
    if (task != TaskKind::pose) return logit;
    const int value = channel % keypoint_values;
    return value == 2 ? sigmoid(logit) : keypoint_coordinate(logit, value == 0 ? x : y).value * stride;
  }
};

// OKS is scaled by an object's area. Where only its box is known, COCO's people fill this much of theirs.
constexpr float kObjectShareOfBox = 0.53F;

// The object keypoint similarity (OKS) of one keypoint is exp(-squared distance x this).
YOLAMP_HOST_DEVICE float keypoint_falloff(float sigma, float area) { return 1 / (8 * sigma * sigma * (area + 1e-9F)); }

}  // namespace yolamp::kernels
