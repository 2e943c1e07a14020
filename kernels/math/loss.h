#pragma once

#include "kernels/math/extras.h"
#include "kernels/math/targets.h"

namespace yolamp::kernels {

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

  // Each of these applies to one task. Masks take box_gain.
  float angle_gain = 0;
  float keypoint_gain = 0;    // the hyperparameter `pose`
  float visibility_gain = 0;  // `kobj`
  float likelihood_gain = 0;  // `rle`
};

// What the gradient of a loss is multiplied by. It is 0 if there are no gradients.
struct GradientScale {
  const float* loss_scale;
  float factor;

  YOLAMP_HOST_DEVICE float value() const { return loss_scale != nullptr ? factor * *loss_scale : 0; }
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

constexpr int kDetectionTerms = 3;  // box, objectness (DFL in an anchor-free head), and class
constexpr int kMaxLossTerms = 6;    // another task's follow those, and the rest stay 0

// Lives in backend memory, so that the host need not wait for each batch's loss.
struct LossRecord {
  double sums[kMaxLossTerms];  // over the finite batches
  float last[kMaxLossTerms];
  int finite_batches;
  int non_finite_batches;
  double pending[kMaxLossTerms];  // what the losses have written of the current batch
};

YOLAMP_HOST_DEVICE void record_pending_loss(LossRecord& record) {
  bool finite = true;
  for (int i = 0; i < kMaxLossTerms; ++i) {
    record.last[i] = static_cast<float>(record.pending[i]);
    finite = finite && is_finite(record.last[i]);
  }
  for (int i = 0; i < kMaxLossTerms; ++i) {
    if (finite) record.sums[i] += record.pending[i];
    record.pending[i] = 0;
  }
  ++(finite ? record.finite_batches : record.non_finite_batches);
}

}  // namespace yolamp::kernels
