#pragma once

#include <cstdint>

#include "kernels/math/loss.h"
#include "kernels/math/rotated_overlap.h"

// The anchor-free head: where its cells lie, what their logits mean, and the loss of a cell that has a target.
namespace yolamp::kernels {

constexpr int kSides = 4;  // left, top, right, bottom
constexpr int kMaxAnchorFreeLevels = 8;
// A row of predictions: the box, an objectness of 1, the classes.
constexpr int kAnchorFreeFirstClass = kSides + 1;

struct Cell {
  int image, level, y, x;
};

// The cells of a batch, numbered in the order image, level, y, x.
struct AnchorFreeGrid {
  struct Level {
    int height, width;
    int first;  // its first cell within an image
    float stride;
  };

  Level levels[kMaxAnchorFreeLevels];
  int level_count;
  int images, cells_per_image;
  int classes, bins;
  float height, width;  // of an image, in pixels
  Extras extras;

  YOLAMP_HOST_DEVICE int cells() const { return images * cells_per_image; }
  YOLAMP_HOST_DEVICE int index_of(const Cell& cell) const {
    return cell.image * cells_per_image + levels[cell.level].first + cell.y * levels[cell.level].width + cell.x;
  }
  YOLAMP_HOST_DEVICE Cell cell_at(int index) const {
    const int within = index % cells_per_image;
    int level = 0;
    while (level + 1 < level_count && within >= levels[level + 1].first) ++level;
    const int place = within - levels[level].first;
    return {index / cells_per_image, level, place / levels[level].width, place % levels[level].width};
  }
  // These convert between a cell and a pixel of its level's tensors.
  YOLAMP_HOST_DEVICE int pixel_of(const Cell& cell) const {
    return (cell.image * levels[cell.level].height + cell.y) * levels[cell.level].width + cell.x;
  }
  YOLAMP_HOST_DEVICE int index_of(int level, int pixel) const {
    const int area = levels[level].height * levels[level].width;
    return pixel / area * cells_per_image + levels[level].first + pixel % area;
  }
};

// A box as the distances from a cell's centre to its sides, in cells.
struct Distances {
  float to[kSides];

  // With the cell's centre as the origin.
  YOLAMP_HOST_DEVICE CentreBox box(float scale = 1) const {
    return {(to[2] - to[0]) / 2 * scale, (to[3] - to[1]) / 2 * scale, (to[0] + to[2]) * scale, (to[1] + to[3]) * scale};
  }
};

YOLAMP_HOST_DEVICE float centre_of(int cell) { return static_cast<float>(cell) + 0.5F; }

// A box's sides, in pixels.
struct Corners {
  float left, top, right, bottom;

  YOLAMP_HOST_DEVICE Distances seen_from(const Cell& cell, float stride) const {
    const float x = centre_of(cell.x);
    const float y = centre_of(cell.y);
    return {{x - left / stride, y - top / stride, right / stride - x, bottom / stride - y}};
  }
};

YOLAMP_HOST_DEVICE Corners corners_of(const CentreBox& box) {
  return {box.x - box.w / 2, box.y - box.h / 2, box.x + box.w / 2, box.y + box.h / 2};
}

YOLAMP_HOST_DEVICE CentreBox box_in_pixels(const Target& target, const AnchorFreeGrid& grid) {
  const CentreBox& box = target.box;
  return {box.x * grid.width, box.y * grid.height, box.w * grid.width, box.h * grid.height};
}

YOLAMP_HOST_DEVICE Corners corners_of(const Target& target, const AnchorFreeGrid& grid) {
  return corners_of(box_in_pixels(target, grid));
}

// Returns 0, or a NaN if `x` is not finite. Adding it to a result keeps an overflow from being hidden.
YOLAMP_HOST_DEVICE float nan_unless_finite(float x) { return x * 0; }

// Bin i has the probability exp(logit(i) - peak) / total.
struct Softmax {
  float peak, total;
  float mean;  // a NaN if any logit is not finite
};

template <class Logit>
YOLAMP_HOST_DEVICE Softmax softmax_of(int bins, Logit logit) {
  float peak = logit(0);
  for (int i = 1; i < bins; ++i) peak = fmaxf(peak, logit(i));
  float total = 0;
  float moment = 0;
  for (int i = 0; i < bins; ++i) {
    const float share = expf(logit(i) - peak);
    total += share;
    moment += share * static_cast<float>(i) + nan_unless_finite(logit(i));
  }
  return {peak, total, moment / total};
}

// The distance that the logits of one side predict.
template <class Logit>
YOLAMP_HOST_DEVICE float predicted_distance(int bins, Logit logit) {
  return bins == 1 ? logit(0) : softmax_of(bins, logit).mean;
}

// One value for each term of the loss.
struct AnchorFreeTerms {
  float box, distance, classes, angle;
};

// The factors that turn the unweighted sums over the cells into the loss terms. A NaN in `score_sum` spreads to all
// of them.
YOLAMP_HOST_DEVICE AnchorFreeTerms term_weights(const LossSettings& settings, float score_sum, float scale = 1) {
  const float each = scale / (score_sum < 1 ? 1 : score_sum);
  return {settings.box_gain * each, settings.distance_gain * each, settings.class_gain * each,
          settings.angle_gain * each};
}

// Binary cross-entropy of a class logit against `score`.
YOLAMP_HOST_DEVICE ValueAndSlope anchor_free_class_loss(float logit, float score) {
  const ValueAndSlope loss = cross_entropy(logit, score, 1, 0);
  return {loss.value + nan_unless_finite(logit), loss.slope + nan_unless_finite(logit)};
}

// 1 minus the overlap of two boxes, with its derivatives by the predicted distances.
struct BoxLoss {
  float value;
  Distances slope;
};

YOLAMP_HOST_DEVICE BoxLoss anchor_free_box_loss(const Overlap& overlap) {
  const CentreBox& by = overlap.gradient;
  return {1 - overlap.value, {{by.x / 2 - by.w, by.y / 2 - by.h, -by.x / 2 - by.w, -by.y / 2 - by.h}}};
}

// The distribution focal loss (Li et al., 2020) of one side: the cross-entropy against the two bins around `wanted`.
// Calls set_gradient(bin, derivative) for `weight` x that loss + `by_distance` x the predicted distance.
template <class Logit, class SetGradient>
YOLAMP_HOST_DEVICE float binned_distance_loss(int bins, Logit logit, float wanted, float weight, float by_distance,
                                              SetGradient set_gradient) {
  const Softmax softmax = softmax_of(bins, logit);
  const float place = fminf(fmaxf(wanted, 0.F), static_cast<float>(bins - 1) - 0.01F);
  float loss = logf(softmax.total);
  for (int i = 0; i < bins; ++i) {
    const auto bin = static_cast<float>(i);
    const float shifted = logit(i) - softmax.peak;
    const float p = expf(shifted) / softmax.total;
    const float truth = fmaxf(1 - fabsf(bin - place), 0.F);
    loss -= truth * shifted;
    set_gradient(i, weight * (p - truth) + by_distance * p * (bin - softmax.mean));
  }
  return loss;
}

// A cell that has a target, and whose loss is weighted by `score`.
struct MatchedCell {
  Distances wanted;
  BoxLoss box;
  float score;
  float width_share, height_share;  // a cell's size as a fraction of the image's
  // For an oriented box: the angle's own loss, and the box loss's derivative. Both are by the angle's logit.
  ValueAndSlope angle;
  float box_by_angle;

  YOLAMP_HOST_DEVICE float angle_gradient(const AnchorFreeTerms& weights) const {
    return score * (weights.box * box_by_angle + weights.angle * angle.slope);
  }

  // Returns one side's part of the unweighted sum of the distance term: the binned loss, or with one bin the absolute
  // error as a fraction of the image's size. Calls set_gradient(bin, derivative) for the box and distance terms under
  // `weights`.
  template <class Logit, class SetGradient>
  YOLAMP_HOST_DEVICE float side_loss(int side, int bins, Logit logit, const AnchorFreeTerms& weights,
                                     SetGradient set_gradient) const {
    const float part = score / kSides;
    const float by_distance = weights.box * score * box.slope.to[side];
    if (bins > 1) {
      return part *
             binned_distance_loss(bins, logit, wanted.to[side], weights.distance * part, by_distance, set_gradient);
    }
    const float error = logit(0) - wanted.to[side];
    const float sign = error > 0 ? 1.F : error < 0 ? -1.F : 0.F;
    const float slope = sign * part * (side % 2 == 0 ? width_share : height_share);
    set_gradient(0, weights.distance * slope + by_distance);
    return slope * error;
  }
};

// The angle's loss is 0 wherever the sides are parallel, and counts most for a square, whose angle ProbIoU cannot see.
YOLAMP_HOST_DEVICE void match_oriented_box(MatchedCell& match, const Distances& predicted, ValueAndSlope angle,
                                           const CentreBox& target, float target_angle) {
  constexpr float kLeastVariance = 0.01F;
  const CentreBox own = with_turned_centre(target, -target_angle);
  match.wanted = {{own.w / 2 - own.x, own.h / 2 - own.y, own.w / 2 + own.x, own.h / 2 + own.y}};
  const RotatedOverlap fit = probabilistic_iou(predicted.box(), angle.value, target, target_angle, kLeastVariance);
  match.box = anchor_free_box_loss(fit.overlap);
  match.box_by_angle = -fit.by_angle * angle.slope;
  const float elongation = logf(target.w / target.h) / 3;
  const float squareness = expf(-elongation * elongation);
  const float twice = 2 * (angle.value - target_angle);
  match.angle = {squareness * sinf(twice) * sinf(twice), squareness * 2 * sinf(2 * twice) * angle.slope};
}

// `logits` is a HeadLogits.
template <class Logits>
YOLAMP_HOST_DEVICE MatchedCell matched_cell(const Logits& logits, const Cell& cell, const Distances& predicted,
                                            const Target& target, float score) {
  const AnchorFreeGrid& grid = logits.grid;
  const float stride = grid.levels[cell.level].stride;
  MatchedCell match{};
  match.score = score;
  match.width_share = stride / grid.width;
  match.height_share = stride / grid.height;
  if (grid.extras.task == TaskKind::obb) {
    const CentreBox box = box_in_pixels(target, grid);
    match_oriented_box(
        match, predicted, grid.extras.angle(logits.extra(cell, 0)),
        {box.x / stride - centre_of(cell.x), box.y / stride - centre_of(cell.y), box.w / stride, box.h / stride},
        target.angle);
  } else {
    match.wanted = corners_of(target, grid).seen_from(cell, stride);
    match.box = anchor_free_box_loss(complete_iou(predicted.box(), match.wanted.box()));
  }
  return match;
}

}  // namespace yolamp::kernels
