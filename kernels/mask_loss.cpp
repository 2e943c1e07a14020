#include "kernels/mask_loss.h"

#include "common/error.h"
#include "kernels/math/mask_loss.h"

namespace yolamp::kernels::op {
namespace {

bool is_packed_like(const Tensor& tensor, const Tensor& like) {
  return tensor.is_packed() && tensor.dtype == like.dtype && tensor.shape == like.shape;
}

}  // namespace

void validate(const MaskLoss& op) {
  const AnchorFreeHead& head = op.operands.head;
  const Tensor& prototypes = head.prototypes;
  require(prototypes && prototypes.is_packed() && prototypes.shape.c % kChannelAlignment == 0,
          "a head with masks has packed prototypes");
  for (const AnchorFreeLevel& level : head.levels) {
    require(level.extras.dtype == prototypes.dtype && level.extras.shape.n == prototypes.shape.n &&
                level.extras.shape.c == prototypes.shape.c,
            "a cell has a coefficient for each prototype");
  }
  require(!op.grad_prototypes || is_packed_like(op.grad_prototypes, prototypes),
          "the prototypes and their gradient are alike");
}

void validate(const SemanticLoss& op) {
  const Shape& masks = op.operands.head.prototypes.shape;
  const Shape& map = op.logits.shape;
  require(op.logits.is_packed() && map.c % kChannelAlignment == 0 && map.c >= op.operands.head.classes &&
              map.n == masks.n && map.h * kSemanticStep == masks.h && map.w * kSemanticStep == masks.w,
          "a map of the classes is packed, and has half the size of the masks");
  require(!op.grad_logits || is_packed_like(op.grad_logits, op.logits),
          "a map of the classes and its gradient are alike");
}

}  // namespace yolamp::kernels::op
