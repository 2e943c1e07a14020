#pragma once

#include "kernels/anchor_free_head.h"

// The losses of instance masks (kernels/math/mask_loss.h), under the rules of kernels/ops.h.
namespace yolamp::kernels::op {

// Writes the masks' term, and each level's grad_extras. A non-finite value that it reads makes them non-finite.
// The padding of the coefficients and of the prototypes holds zeros.
struct MaskLoss {
  LossOperands operands;
  Tensor grad_prototypes;  // optional, packed
};

// YOLO26's auxiliary term, which trains a map of the classes on the masks of all objects together. If no cell is
// matched, the term and its gradient are 0.
struct SemanticLoss {
  LossOperands operands;
  Tensor logits;       // packed, with one for each class, at half the height and width of the prototypes
  Tensor grad_logits;  // optional, packed; gets zeros in the padding
};

// Each checks that the op's tensors fit together.
void validate(const MaskLoss& op);
void validate(const SemanticLoss& op);

}  // namespace yolamp::kernels::op
