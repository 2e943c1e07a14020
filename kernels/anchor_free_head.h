#pragma once

#include "kernels/math/assignment.h"
#include "kernels/math/head_logits.h"
#include "kernels/ops.h"

// The ops of the anchor-free head, under the rules of kernels/ops.h.
namespace yolamp::kernels::op {

// Channel side * bins + i of `boxes` is bin i of the distance from a cell's centre to the left, top, right or bottom
// side, in cells. With one bin it is the distance itself. All tensors are packed, and may end in padding.
struct AnchorFreeLevel {
  Tensor boxes;
  Tensor scores;      // a logit for each class
  Tensor grad_boxes;  // each gradient is optional, and gets zeros in the padding
  Tensor grad_scores;
  float stride = 0;
  Tensor extras;  // absent in plain detection
  Tensor grad_extras;
};

struct AnchorFreeHead {
  std::vector<AnchorFreeLevel> levels;
  int classes = 0;
  int bins = 0;
  Extras extras;
  Tensor prototypes;  // of masks, packed: a cell's mask is their sum, weighted by its extras
};

// Describes the head's cells, and checks that its tensors fit together.
AnchorFreeGrid grid_of(const AnchorFreeHead& head);
LogitPlanes planes_of(const AnchorFreeHead& head);

// Assigns cells to targets (kernels/math/task_alignment.h), for the losses to read.
struct AssignCells {
  AnchorFreeHead head;
  Targets targets;
  bool one_to_one = false;  // each target keeps only its best cell
  int small_box_level = 1;  // as in LossSettings
  Assignment assignment{};
  Peers peers;
};

// What each loss of an assigned head takes. The loss writes this rank's part of its terms, and the gradient of their
// sum x the batch size x `weight` x *loss_scale.
struct LossOperands {
  AnchorFreeHead head;
  Targets targets;
  Assignment assignment{};
  LossSettings settings;
  float weight = 1;
  const float* loss_scale = nullptr;  // null if there are no gradients
  double* terms = nullptr;            // optional: LossRecord::pending
  Peers peers;

  GradientScale gradient_scale() const;
};

// The box, distance and class terms, and for oriented boxes the angle's. Any non-finite logit makes the loss and the
// gradient non-finite.
struct AnchorFreeLoss {
  LossOperands operands;
  // Optional: a factor for each class's cross-entropy, padded as the scores are.
  const float* class_weights = nullptr;
};

// `predictions` has AnchorDecode's layout, with one anchor per cell and an objectness of 1.
struct AnchorFreeDecode {
  AnchorFreeHead head;
  float* predictions = nullptr;
  float* extras = nullptr;  // if the head has any: (image, row, channel), as Extras::decoded() gives them
};

}  // namespace yolamp::kernels::op
