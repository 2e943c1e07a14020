#pragma once

#include "kernels/anchor_free_head.h"
#include "models/heads/anchor_free.h"
#include "models/plan/execute.h"
#include "models/plan/scheduler.h"

// The steps of the anchor-free head: assignment, the losses that read it, and decoding.
namespace yolamp::models {

void schedule_anchor_free_head(Scheduler& plan);

// A branch whose cells have been assigned.
struct AssignedBranch {
  const HeadBranch& nodes;
  int index;                // 1 for the one-to-one branch
  std::vector<View> reads;  // its logits, any prototypes, and the assignment

  // Emits a loss that reads all that, and then the `further` nodes. In training it writes a gradient for each of
  // `differentiated`.
  Step& emit_loss(Scheduler& plan, const StepType& type, std::span<const int> differentiated,
                  std::span<const int> further = {}) const;
};

// The operands of such a step, with none of the gradients yet.
op::LossOperands loss_operands(const StepCall& call);
// One of its `further` operands.
Tensor further_operand(const StepCall& call, size_t index);

}  // namespace yolamp::models
