#include "models/heads/pose.h"

#include <algorithm>

#include "kernels/keypoint_loss.h"
#include "models/heads/anchor_free_steps.h"
#include "models/heads/flow_model.h"
#include "models/ops/ops.h"

namespace yolamp::models {
namespace {

constexpr int kSigmasPerKeypoint = 2;

void add_pose26_towers(const BranchScope& branch, HeadBranch& nodes) {
  const int coordinates = branch.options.extras.channels;
  const int sigmas = branch.options.extras.keypoints() * kSigmasPerKeypoint;
  for (int level = 0; level < std::ssize(branch.inputs); ++level) {
    const Value features = branch.stages("cv4", level, std::max(branch.finest_channels() / 4, coordinates + sigmas));
    nodes.extras.push_back(linear(branch.part("cv4_kpts", level), features, coordinates).node);
    nodes.auxiliary.push_back(linear(branch.part("cv4_sigma", level), features, sigmas).node);
  }
}

void complete_pose(const Scope& scope, std::span<const Value> /*inputs*/, AnchorFreeAttributes& attributes) {
  const kernels::Extras& extras = attributes.options.extras;
  scope.graph.head.task.keypoints = {extras.keypoints(), extras.keypoint_values};
  scope.graph.head.loss_terms = kernels::kVisibilityTerm + 1;
}

void complete_pose26(const Scope& scope, std::span<const Value> inputs, AnchorFreeAttributes& attributes) {
  complete_pose(scope, inputs, attributes);
  scope.graph.head.loss_terms = kernels::kLikelihoodTerm + 1;
  attributes.auxiliary = add_flow_model(scope / "flow_model", inputs[0]);
}

// The step writes each level's gradients in turn, and the keypoints' is the first of them.
op::LossOperands keypoint_operands(const StepCall& call) {
  op::LossOperands operands = loss_operands(call);
  for (size_t i = 0; i < operands.head.levels.size(); ++i)
    operands.head.levels[i].grad_extras = call.write(i * call.step.type->result_pools);
  return operands;
}

void run_keypoint_loss(const StepCall& call) { call.backend.run(op::KeypointLoss{keypoint_operands(call)}); }

void run_likelihood_loss(const StepCall& call) {
  run_keypoint_loss(call);
  op::KeypointLikelihood likelihood{
      .operands = keypoint_operands(call), .flow = flow_of(call), .workspace = call.workspace};
  for (size_t i = 0; i < likelihood.operands.head.levels.size(); ++i)
    likelihood.sigmas.push_back({further_operand(call, i), call.write(2 * i + 1)});
  call.backend.run(likelihood);
}

size_t likelihood_workspace(Backend& /*backend*/, const Graph& graph, const Schedule& schedule, const Step& step) {
  int64_t cells = 0;
  for (size_t i = 0; i < step.writes.size(); i += 2) cells += schedule.shape_of(step.writes[i]).pixels();
  return op::LikelihoodWorkspace::bytes_for(schedule.key.images.n, cells, graph.head.task.keypoints.count);
}

// A level may have no match, so the self-check measures the levels together.
constexpr StepType kKeypointLoss{.name = "keypoint_loss", .run = run_keypoint_loss, .result_pools = 1};
constexpr StepType kLikelihoodLoss{.name = "keypoint_loss",
                                   .run = run_likelihood_loss,
                                   .workspace_bytes = likelihood_workspace,
                                   .adds_parameter_gradients = true,
                                   .result_pools = 2};

// Validation predicts no sigmas, so its likelihood term is 0.
void schedule_keypoint_losses(Scheduler& plan, const AssignedBranch& branch) {
  const HeadBranch& nodes = branch.nodes;
  if (nodes.auxiliary.empty() || !plan.is_training()) {
    branch.emit_loss(plan, kKeypointLoss, nodes.extras);
    return;
  }
  std::vector<int> differentiated;
  for (size_t level = 0; level < nodes.extras.size(); ++level)
    differentiated.insert(differentiated.end(), {nodes.extras[level], nodes.auxiliary[level]});
  branch.emit_loss(plan, kLikelihoodLoss, differentiated, nodes.auxiliary).node =
      attributes_of(plan.graph().head).auxiliary;
}

}  // namespace

constexpr TaskHead pose_head{.complete = complete_pose, .schedule_losses = schedule_keypoint_losses};
constexpr TaskHead pose26_head{add_pose26_towers, complete_pose26, schedule_keypoint_losses};

kernels::Extras keypoint_extras(const Yaml& shape, bool as_yolo26) {
  constexpr int kMostValues = 3;
  if (!shape.is_list() || shape.items().size() != 2) {
    shape.fail(
        "kpt_shape must be [the number of keypoints, 2] for x and y, or [the number of keypoints, 3] with a "
        "visibility. COCO's people have [17, 3].");
  }
  const int count = integer_in(shape.items()[0], "the number of keypoints in kpt_shape", 1,
                               kMaxChannels / (kMostValues + kSigmasPerKeypoint));
  const int values = integer_in(shape.items()[1], "the number of values of a keypoint in kpt_shape", 2, kMostValues);
  return {.task = TaskKind::pose, .channels = count * values, .keypoint_values = values, .as_yolo26 = as_yolo26};
}

}  // namespace yolamp::models
