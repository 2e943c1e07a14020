#pragma once

#include "kernels/math/activation.h"
#include "kernels/math/box_overlap.h"

namespace yolamp::kernels {

// A ground-truth object, in fractions of its image's width and height.
struct Target {
  int class_id;
  CentreBox box;
};

struct LossSettings {
  float box_gain = 0;
  float objectness_gain = 0;
  float class_gain = 0;

  // These, and objectness_gain, apply only to the anchor-based head.
  float objectness_positive_weight = 1;
  float class_positive_weight = 1;
  float focal_gamma = 0;
  float label_smoothing = 0;
  float anchor_ratio = 4;  // a target takes the anchors whose sides are within this factor of its own

  // These apply only to the anchor-free heads.
  float distance_gain = 0;         // the hyperparameter `dfl`
  float one_to_many_share = 0.8F;  // of an end-to-end head's gradient; the one-to-one branch has the rest
  // A side of a box is small if it is shorter than this level's stride. Runs that began with 0 keep it.
  int small_box_level = 1;
};

struct ValueAndSlope {
  float value;
  float slope;
};

// Binary cross-entropy of a logit, with its derivative. A positive `focal_gamma` makes it the focal loss
// (Lin et al., 2017) with alpha 0.25.
YOLAMP_HOST_DEVICE ValueAndSlope cross_entropy(float logit, float truth, float positive_weight, float focal_gamma) {
  const float tail = expf(-fabsf(logit));
  const float p = (logit > 0 ? 1 : tail) / (1 + tail);
  const float positive = positive_weight * truth;
  const float negative = 1 - truth;
  const float value = (positive + negative) * log1pf(tail) + (logit > 0 ? negative : -positive) * logit;
  const float slope = (positive + negative) * p - positive;
  if (focal_gamma <= 0) return {value, slope};
  const float miss = fmaxf(truth * (1 - p) + negative * p, 1e-12F);
  const float focus = (0.25F * truth + 0.75F * negative) * powf(miss, focal_gamma);
  return {focus * value, focus * (slope + value * focal_gamma * (negative - truth) * p * (1 - p) / miss)};
}

constexpr int kLossTerms = 3;  // box, objectness (DFL in an anchor-free head), and class

// Lives in backend memory, so that the host need not wait for each batch's loss.
struct LossRecord {
  double sums[kLossTerms];  // over the finite batches
  float last[kLossTerms];
  int finite_batches;
  int non_finite_batches;
};

YOLAMP_HOST_DEVICE void record_loss(LossRecord& record, const double (&terms)[kLossTerms]) {
  bool finite = true;
  for (int i = 0; i < kLossTerms; ++i) {
    record.last[i] = static_cast<float>(terms[i]);
    finite = finite && is_finite(record.last[i]);
  }
  for (int i = 0; i < kLossTerms && finite; ++i) record.sums[i] += terms[i];
  ++(finite ? record.finite_batches : record.non_finite_batches);
}

}  // namespace yolamp::kernels
