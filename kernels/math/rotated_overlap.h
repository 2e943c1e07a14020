#pragma once

#include "kernels/math/box_overlap.h"

namespace yolamp::kernels {

// The box with its centre turned about the origin. Its sides stay as they are.
YOLAMP_HOST_DEVICE CentreBox with_turned_centre(const CentreBox& box, float angle) {
  const float cos = cosf(angle);
  const float sin = sinf(angle);
  return {box.x * cos - box.y * sin, box.x * sin + box.y * cos, box.w, box.h};
}

struct RotatedOverlap {
  Overlap overlap;
  float by_angle;  // the derivative by the first box's angle
};

// ProbIoU (Llerena et al., 2021): 1 minus the Hellinger distance between the Gaussians that have the boxes' moments.
// `box` lies in axes that are turned by `angle` about the origin, as a cell predicts it. `target` lies in the image's
// axes, and is turned about its own centre. `least_variance` keeps the gradient of a thin box bounded, and the gradient
// needs it to be above 0.
YOLAMP_HOST_DEVICE RotatedOverlap probabilistic_iou(const CentreBox& box, float angle, const CentreBox& target,
                                                    float target_angle, float least_variance) {
  constexpr float kEpsilon = 1e-7F;
  constexpr float kFarthest = 100;
  const auto variance = [&](float side) { return side * side / 12 + least_variance; };
  // In the first box's axes its covariance is diagonal, and the determinant below is a sum in which nothing cancels.
  const float a = variance(box.w);
  const float b = variance(box.h);
  const float along = variance(target.w);
  const float across = variance(target.h);
  const float cos = cosf(target_angle - angle);
  const float sin = sinf(target_angle - angle);
  const float xx = along * cos * cos + across * sin * sin;
  const float yy = along * sin * sin + across * cos * cos;
  const float xy = (along - across) * cos * sin;
  const CentreBox seen = with_turned_centre(target, -angle);
  const float dx = box.x - seen.x;
  const float dy = box.y - seen.y;

  const float determinant = a * b + along * across + a * yy + b * xx;
  const float spread = (a + xx) * dy * dy + (b + yy) * dx * dx - 2 * xy * dx * dy;
  const float root = 4 * sqrtf(a * b) * sqrtf(along * across);
  const float ratio = determinant / (root + kEpsilon) + kEpsilon;
  const float by_spread = 0.25F / (determinant + kEpsilon);
  const float unbounded = spread * by_spread + 0.5F * logf(ratio);
  const float distance = unbounded < kEpsilon ? kEpsilon : unbounded > kFarthest ? kFarthest : unbounded;
  const float hellinger = sqrtf(kEpsilon - expm1f(-distance));

  // The derivatives of Bhattacharyya's distance, and then that of the overlap by it.
  const float by_ratio = 0.5F / (ratio * (root + kEpsilon));
  const float by_determinant = by_ratio - spread * by_spread / (determinant + kEpsilon);
  const float by_log_variance = -by_ratio * determinant / (root + kEpsilon) * root / 2;
  const float by_a = by_spread * dy * dy + by_determinant * (b + yy) + by_log_variance / a;
  const float by_b = by_spread * dx * dx + by_determinant * (a + xx) + by_log_variance / b;
  const float by_dx = 2 * by_spread * ((b + yy) * dx - xy * dy);
  const float by_dy = 2 * by_spread * ((a + xx) * dy - xy * dx);
  const float by_turn =
      2 * (by_spread * (xy * (dx * dx - dy * dy) - (xx - yy) * dx * dy) + by_determinant * xy * (a - b));
  const float slope = distance == unbounded ? -expf(-distance) / (2 * hellinger) : 0;
  return {{1 - hellinger, {slope * by_dx, slope * by_dy, slope * by_a * box.w / 6, slope * by_b * box.h / 6}},
          slope * (by_dy * seen.x - by_dx * seen.y - by_turn)};
}

}  // namespace yolamp::kernels
