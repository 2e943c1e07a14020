#pragma once

#include "kernels/math/flow.h"
#include "kernels/math/keypoint_loss.h"

// Residual log-likelihood estimation (Li et al., 2021), as YOLO26 trains with it. A cell also predicts a sigma for each
// coordinate of each keypoint. The errors in units of those sigmas should be likely under a Laplace distribution and
// under a flow that is learned with them.
namespace yolamp::kernels {

// A labelled keypoint of a matched cell, as the cell's index x the number of keypoints + the keypoint's.
using PointId = int;

struct LikelihoodTotals {
  double own_loss;  // of this rank's points
  double loss;      // these two are summed over the ranks
  double points;

  // The term is the mean over the points, or 0 if that is negative. This is the factor of their sum in it.
  YOLAMP_HOST_DEVICE float weight(const LossSettings& settings) const {
    if (points == 0 || loss < 0) return 0;
    return settings.likelihood_gain / static_cast<float>(points) + nan_unless_finite(static_cast<float>(loss));
  }
};

// A person's elbows and knees count for more, and the wrists and ankles for most.
YOLAMP_HOST_DEVICE float keypoint_importance(const Extras& extras, int keypoint) {
  constexpr int kLeftElbow = 7;
  constexpr int kLeftKnee = 13;
  if (extras.keypoints() != 17 || extras.keypoint_values != 3) return 1;
  const int along_limb = keypoint - (keypoint < kLeftKnee ? kLeftElbow : kLeftKnee);
  return along_limb < 0 || along_limb > 3 ? 1 : along_limb < 2 ? 1.2F : 1.5F;
}

// One coordinate's error in units of its sigma.
struct Residual {
  float value;
  float by_coordinate, by_sigma;  // its derivatives by the two logits
  ValueAndSlope log_sigma;

  YOLAMP_HOST_DEVICE Residual(ValueAndSlope error, float sigma_logit) {
    constexpr float kLimit = 100;
    constexpr float kLeastSigma = 1.17549435e-38F;  // the least normal float
    const float sigma = sigmoid(sigma_logit);
    const bool is_floored = sigma < kLeastSigma;
    log_sigma = {logf(is_floored ? kLeastSigma : sigma) + nan_unless_finite(sigma_logit), is_floored ? 0 : 1 - sigma};
    const float inverse = 1 / (sigma + 1e-9F);
    const float ratio = error.value * inverse;
    const bool is_clipped = fabsf(ratio) > kLimit;
    value = (is_clipped ? copysignf(kLimit, ratio) : ratio) + nan_unless_finite(error.value);
    by_coordinate = is_clipped ? 0 : error.slope * inverse;
    by_sigma = is_clipped ? 0 : -ratio * inverse * sigma * log_sigma.slope;
  }
};

// The gradients of one coordinate, and the channels that they belong to.
struct ResidualGradient {
  Cell cell;
  int coordinate_channel, sigma_channel;
  float coordinate, sigma;
};

// Ultralytics' loss of a point is the sum over x and y of log(sigma) + log(2 sigma) + |residual| + the flow's
// surprisal. So it counts the surprisal twice.
template <class Access>
struct Likelihood {
  HeadLogits<Access> logits;
  LogitPlanes::Plane sigmas[kMaxAnchorFreeLevels];
  Targets targets;
  const CellState* cells;

  // Calls visit(PointId) for each point of the cell.
  template <class Visit>
  YOLAMP_HOST_DEVICE void for_each_point(int index, Visit visit) const {
    if (!cells[index].is_matched()) return;
    const TrueKeypoints truth(targets, cells[index], logits.grid.extras);
    for (int i = 0; i < truth.count; ++i) {
      if (truth.points[i].labelled != 0) visit(index * truth.count + i);
    }
  }

  // The flow's input. The gradients will be those of `factor` x the point's loss.
  YOLAMP_HOST_DEVICE FlowPoint start(PointId id, float factor) const {
    FlowPoint point{};
    for (int axis = 0; axis < 2; ++axis) point.values[FlowPoint::place_of(axis)] = residual(id, axis).value;
    point.weight = 2 * factor * keypoint_importance(logits.grid.extras, id % logits.grid.extras.keypoints());
    return point;
  }

  // Follows flow_forward().
  YOLAMP_HOST_DEVICE float loss(PointId id, const FlowPoint& point) const {
    constexpr float kLogTwo = 0.693147181F;
    float sum = kLogTwo + point.surprisal();
    for (int axis = 0; axis < 2; ++axis) {
      const Residual own = residual(id, axis);
      sum += own.log_sigma.value + fabsf(own.value) / 2;
    }
    return point.weight * sum;
  }

  // Follows flow_backward().
  YOLAMP_HOST_DEVICE ResidualGradient gradient(PointId id, int axis, const FlowPoint& point) const {
    const Extras& extras = logits.grid.extras;
    const int keypoint = id % extras.keypoints();
    const Residual own = residual(id, axis);
    const float sign = own.value > 0 ? 1.F : own.value < 0 ? -1.F : 0.F;
    const float slope = point.slopes[FlowPoint::place_of(axis)] + point.weight * sign / 2;
    return {logits.grid.cell_at(id / extras.keypoints()), keypoint * extras.keypoint_values + axis, 2 * keypoint + axis,
            slope * own.by_coordinate, slope * own.by_sigma + point.weight * own.log_sigma.slope};
  }

 private:
  YOLAMP_HOST_DEVICE Residual residual(PointId id, int axis) const {
    const AnchorFreeGrid& grid = logits.grid;
    const int index = id / grid.extras.keypoints();
    const int keypoint = id % grid.extras.keypoints();
    const Cell cell = grid.cell_at(index);
    const LogitPlanes::Plane& plane = sigmas[cell.level];
    const TargetKeypoint& truth = TrueKeypoints(targets, cells[index], grid.extras).points[keypoint];
    return {keypoint_error(logits, cell, keypoint, axis, truth),
            Access::read(plane.data, int64_t{grid.pixel_of(cell)} * plane.pitch + int64_t{2} * keypoint + axis)};
  }
};

}  // namespace yolamp::kernels
