#pragma once

#include "kernels/math/assignment.h"
#include "kernels/math/target_search.h"

// The losses of instance masks.
//
// A matched cell's mask is the sum of the prototypes, weighted by the cell's coefficients (Bolya et al., 2019). Its
// loss is the cross-entropy with its target's mask, summed over the pixels of the target's box and divided by the box's
// area. The term is the mean over the matched cells. No mask is ever stored: each pass computes the logits that it
// needs.
namespace yolamp::kernels {

constexpr int kMaskTerm = kDetectionTerms;
constexpr int kSemanticTerm = kDetectionTerms + 1;

// What the cells of one target are trained on.
struct MaskTarget {
  CellWindow window;
  MaskOwner owner;
  float weight;  // of each pixel in the window
};

// In fp64 the box's sides are exact, so every kernel agrees on a pixel that one of them touches.
YOLAMP_HOST_DEVICE MaskTarget mask_target(const Targets& targets, int image, int target, int width, int height) {
  const auto span = [](double centre, double side, int size) {
    return span_within(static_cast<float>(ceil((centre - side / 2) * size)),
                       static_cast<float>(ceil((centre + side / 2) * size)), size);
  };
  const CentreBox& box = targets.rows[target].box;
  const CellWindow window{span(box.x, box.w, width), span(box.y, box.h, height)};
  const float area = box.w * static_cast<float>(width) * box.h * static_cast<float>(height);
  return {window, target - targets.offsets[image] + 1, window.count() > 0 ? 1 / area : 0};
}

// The factor that turns the sum over the matched cells into the term.
YOLAMP_HOST_DEVICE float mask_term_weight(const LossSettings& settings, const AssignmentTotals& totals) {
  return settings.box_gain / fmaxf(totals.matches, 1.F);
}

// The semantic term is the mean of two losses: the cross-entropy of every logit, and the Dice loss of each class in
// each image. Its map takes every second pixel of the masks.
constexpr int kSemanticStep = 2;

struct SemanticTruth {
  Targets targets;
  int height, width;  // of the map

  // The class that a pixel of an image's map shows, or -1 for the background.
  YOLAMP_HOST_DEVICE int class_at(int image, int pixel) const {
    const int64_t row = (int64_t{image} * height + pixel / width) * kSemanticStep;
    const MaskOwner owner = targets.mask_owners[(row * width + pixel % width) * kSemanticStep];
    const int first = targets.offsets[image];
    return owner > 0 && owner <= targets.offsets[image + 1] - first ? targets.rows[first + owner - 1].class_id : -1;
  }
};

// The factors of one logit's cross-entropy, and of the Dice loss of one class in one image.
struct SemanticWeights {
  float cross_entropy, dice;
};

// `images` counts those of all ranks.
YOLAMP_HOST_DEVICE SemanticWeights semantic_weights(const LossSettings& settings, const AssignmentTotals& totals,
                                                    int images, int classes, int pixels, float scale = 1) {
  const float gain = totals.matches > 0 ? settings.box_gain * scale / 2 : 0;
  const float dice = gain / (static_cast<float>(images) * static_cast<float>(classes));
  return {dice / static_cast<float>(pixels), dice};
}

// The Dice loss of one class in one image, with its derivatives by the probability of a pixel.
struct DiceLoss {
  float value;
  float on_class, elsewhere;
};

// Over the pixels, `shared` is the sum of probability x truth, and `total` is the sum of probability + truth.
YOLAMP_HOST_DEVICE DiceLoss dice_loss(float shared, float total) {
  const float dice = (2 * shared + 1) / (total + 1);
  return {1 - dice, (dice - 2) / (total + 1), dice / (total + 1)};
}

}  // namespace yolamp::kernels
