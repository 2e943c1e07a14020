#pragma once

#include "kernels/math/assignment.h"
#include "kernels/math/head_logits.h"

// The loss of the keypoints of a cell that has a target. All such cells count alike, whatever their scores.
namespace yolamp::kernels {

// Their places in LossRecord.
constexpr int kKeypointTerm = kDetectionTerms;
constexpr int kVisibilityTerm = kDetectionTerms + 1;
constexpr int kLikelihoodTerm = kDetectionTerms + 2;

struct KeypointTerms {
  float location, visibility;
};

// The factors that turn the unweighted sums over the cells into the loss terms.
YOLAMP_HOST_DEVICE KeypointTerms keypoint_weights(const LossSettings& settings, const Extras& extras, float matches,
                                                  float scale = 1) {
  const float each = scale / fmaxf(matches, 1.F);
  return {settings.keypoint_gain * each, settings.visibility_gain * each / static_cast<float>(extras.keypoints())};
}

// The true keypoints of a matched cell.
struct TrueKeypoints {
  const TargetKeypoint* points;
  int count;

  YOLAMP_HOST_DEVICE TrueKeypoints(const Targets& targets, const CellState& state, const Extras& extras)
      : points(targets.keypoints + int64_t{state.target} * extras.keypoints()), count(extras.keypoints()) {}

  YOLAMP_HOST_DEVICE int labelled() const {
    int total = 0;
    for (int i = 0; i < count; ++i) total += static_cast<int>(points[i].labelled != 0);
    return total;
  }
};

// The predicted minus the true x (axis 0) or y, in cells, with its derivative by the logit.
template <class Logits>
YOLAMP_HOST_DEVICE ValueAndSlope keypoint_error(const Logits& logits, const Cell& cell, int keypoint, int axis,
                                                const TargetKeypoint& truth) {
  const AnchorFreeGrid& grid = logits.grid;
  const ValueAndSlope predicted = grid.extras.keypoint_coordinate(
      logits.extra(cell, keypoint * grid.extras.keypoint_values + axis), axis == 0 ? cell.x : cell.y);
  const float pixels = axis == 0 ? truth.x * grid.width : truth.y * grid.height;
  return {predicted.value - pixels / grid.levels[cell.level].stride, predicted.slope};
}

// Returns the cell's part of the unweighted sums: 1 minus the mean OKS of its labelled keypoints, and the cross-entropy
// of whether each is labelled. Calls set_gradient(channel, derivative) under `weights` for each logit that counts.
template <class Logits, class SetGradient>
YOLAMP_HOST_DEVICE KeypointTerms keypoint_loss(const Logits& logits, const Targets& targets, const Cell& cell,
                                               const CellState& state, const KeypointTerms& weights,
                                               SetGradient set_gradient) {
  const AnchorFreeGrid& grid = logits.grid;
  const TrueKeypoints truth(targets, state, grid.extras);
  const float share = 1 / fmaxf(static_cast<float>(truth.labelled()), 1.F);
  const float stride = grid.levels[cell.level].stride;
  const CentreBox box = box_in_pixels(targets.rows[state.target], grid);
  const float area = box.w * box.h / (stride * stride);
  KeypointTerms sums{};
  for (int i = 0; i < truth.count; ++i) {
    const TargetKeypoint& point = truth.points[i];
    const int first = i * grid.extras.keypoint_values;
    if (grid.extras.keypoint_values == 3) {
      const ValueAndSlope loss = anchor_free_class_loss(logits.extra(cell, first + 2), point.labelled != 0 ? 1 : 0);
      sums.visibility += loss.value;
      set_gradient(first + 2, weights.visibility * loss.slope);
    }
    if (point.labelled == 0) continue;
    const ValueAndSlope dx = keypoint_error(logits, cell, i, 0, point);
    const ValueAndSlope dy = keypoint_error(logits, cell, i, 1, point);
    const float falloff = keypoint_falloff(point.sigma, area);
    const float similarity = expf(-(dx.value * dx.value + dy.value * dy.value) * falloff);
    sums.location += share * (1 - similarity);
    const float pull = 2 * similarity * falloff * share * weights.location;
    set_gradient(first, pull * dx.value * dx.slope);
    set_gradient(first + 1, pull * dy.value * dy.slope);
  }
  return sums;
}

}  // namespace yolamp::kernels
