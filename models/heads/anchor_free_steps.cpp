#include "models/heads/anchor_free_steps.h"

#include "models/heads/parts.h"

namespace yolamp::models {
namespace {

size_t logits_per_level(const Head& head) { return head.extra_width > 0 ? 3 : 2; }

// The step reads a branch's logits and any prototypes first, as Head::outputs lists them.
op::AnchorFreeHead anchor_free_operands(const StepCall& call) {
  const Head& head = call.graph().head;
  const AnchorFreeOptions& options = attributes_of(head).options;
  op::AnchorFreeHead operands{.classes = head.classes, .bins = options.bins, .extras = options.extras};
  for (size_t level = 0; level < head.levels.size(); ++level) {
    const size_t first = level * logits_per_level(head);
    operands.levels.push_back({.boxes = call.read(first),
                               .scores = call.read(first + 1),
                               .stride = stride_of(call.graph(), head.levels[level]),
                               .extras = head.extra_width > 0 ? call.read(first + 2) : Tensor{}});
  }
  if (head.prototypes >= 0) operands.prototypes = call.read(head.outputs.size() - 1);
  return operands;
}

// Each image has one spare cell, which leaves room for the totals.
Slot assignment_slot(const Scheduler& plan) {
  return {{plan.key().images.n, 1, plan.graph().head.rows(plan.shapes()) + 1, kernels::Assignment::kBytesPerCell},
          DType::u8,
          Slot::Content::assignment};
}

kernels::Assignment assignment_in(const Tensor& slot) {
  return kernels::Assignment::within(slot.data, slot.shape.n * (slot.shape.w - 1));
}

void run_assignment(const StepCall& call) {
  const LossBinding& loss = call.binding.loss;
  call.backend.run(op::AssignCells{.head = anchor_free_operands(call),
                                   .targets = call.binding.targets,
                                   .one_to_one = call.step.branch == 1,
                                   .small_box_level = loss.settings.small_box_level,
                                   .assignment = assignment_in(call.write(0)),
                                   .peers = loss.peers});
}

void run_anchor_free_loss(const StepCall& call) {
  op::LossOperands operands = loss_operands(call);
  const size_t per_level = call.step.type->result_pools;
  for (size_t i = 0; i < operands.head.levels.size(); ++i) {
    op::AnchorFreeLevel& level = operands.head.levels[i];
    level.grad_boxes = call.write(i * per_level);
    level.grad_scores = call.write(i * per_level + 1);
    if (per_level > 2) level.grad_extras = call.write(i * per_level + 2);
  }
  call.backend.run(op::AnchorFreeLoss{operands, call.binding.loss.class_weights});
}

void run_anchor_free_decode(const StepCall& call) {
  call.backend.run(op::AnchorFreeDecode{anchor_free_operands(call), static_cast<float*>(call.write(0).data),
                                        static_cast<float*>(call.write(1).data)});
}

constexpr StepType kAssignment{"assign", run_assignment};
// A level may be assigned only cells with next to no score, whose box gradients rightly underflow in 16 bits. So the
// self-check measures the levels together, with one pool for each kind of logit.
constexpr StepType kAnchorFreeLoss{.name = "loss", .run = run_anchor_free_loss, .result_pools = 2};
constexpr StepType kOrientedLoss{.name = "loss", .run = run_anchor_free_loss, .result_pools = 3};
constexpr StepType kAnchorFreeDecode{.name = "decode", .run = run_anchor_free_decode, .has_aligned_channels = false};

void schedule_branch_losses(Scheduler& plan, int index) {
  const Head& head = plan.graph().head;
  const AnchorFreeAttributes& attributes = attributes_of(head);
  const HeadBranch& nodes = attributes.branches[index];
  AssignedBranch branch{nodes, index, values_of(plan, nodes.logits())};
  if (head.prototypes >= 0) branch.reads.push_back(plan.value(head.prototypes).home);
  const View assignment = plan.new_slot(assignment_slot(plan));
  plan.emit(kAssignment, nodes.scores.back(), branch.reads, {assignment}).branch = index;
  branch.reads.push_back(assignment);

  if (head.task.kind == TaskKind::obb) {
    branch.emit_loss(plan, kOrientedLoss, nodes.logits());
  } else {
    branch.emit_loss(plan, kAnchorFreeLoss, HeadBranch{nodes.boxes, nodes.scores}.logits());
  }
  const TaskHead* task = attributes.options.task;
  if (task != nullptr && task->schedule_losses != nullptr) task->schedule_losses(plan, branch);
}

}  // namespace

// Only the last branch's loss is recorded, whichever predicts. Validation therefore needs no other.
void schedule_anchor_free_head(Scheduler& plan) {
  if (plan.key().mode != Mode::inference) {
    const auto count = static_cast<int>(attributes_of(plan.graph().head).branches.size());
    for (int branch = plan.is_training() ? 0 : count - 1; branch < count; ++branch)
      schedule_branch_losses(plan, branch);
    schedule_loss_record(plan);
  }
  schedule_decode(plan, kAnchorFreeDecode);
}

Step& AssignedBranch::emit_loss(Scheduler& plan, const StepType& type, std::span<const int> differentiated,
                                std::span<const int> further) const {
  std::vector<View> operands = reads;
  std::ranges::copy(values_of(plan, further), std::back_inserter(operands));
  Step& step = plan.emit(type, nodes.scores.back(), operands, new_gradients(plan, differentiated));
  step.branch = index;
  return step;
}

op::LossOperands loss_operands(const StepCall& call) {
  const Head& head = call.graph().head;
  const LossBinding& loss = call.binding.loss;
  const bool end_to_end = attributes_of(head).options.end_to_end;
  const bool one_to_one = call.step.branch == 1;
  const float share = one_to_one ? 1 - loss.settings.one_to_many_share : loss.settings.one_to_many_share;
  return {.head = anchor_free_operands(call),
          .targets = call.binding.targets,
          .assignment = assignment_in(call.read(head.outputs.size())),
          .settings = loss.settings,
          .weight = end_to_end ? share : 1,
          .loss_scale = call.binding.schedule.key.mode == Mode::training ? loss.scale : nullptr,
          .terms = one_to_one || !end_to_end ? loss.record->pending : nullptr,
          .peers = loss.peers};
}

Tensor further_operand(const StepCall& call, size_t index) {
  return call.read(call.graph().head.outputs.size() + 1 + index);
}

}  // namespace yolamp::models
