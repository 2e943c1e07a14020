#include "trainer/tasks/policy.h"

#include <cmath>

#include "common/configs.h"
#include "common/error.h"

namespace yolamp::tasks {
namespace {

// YOLOv5's gains are tuned for 3 levels, 80 classes and 640 pixels, and are scaled to the model at hand.
kernels::LossSettings yolov5_loss(const Hyperparameters& hyp, const models::Graph& graph, const InputSpec& input) {
  const double per_level = 3.0 / static_cast<double>(graph.head.levels.size());
  return {.box_gain = static_cast<float>(hyp.box * per_level),
          .objectness_gain = static_cast<float>(hyp.obj * std::pow(input.long_side() / 640.0, 2) * per_level),
          .class_gain = static_cast<float>(hyp.cls * graph.head.classes / 80 * per_level),
          .objectness_positive_weight = static_cast<float>(hyp.obj_pw),
          .class_positive_weight = static_cast<float>(hyp.cls_pw),
          .focal_gamma = static_cast<float>(hyp.fl_gamma),
          .label_smoothing = static_cast<float>(hyp.label_smoothing),
          .anchor_ratio = static_cast<float>(hyp.anchor_t)};
}

kernels::LossSettings ultralytics_loss(const Hyperparameters& hyp, const models::Graph& /*graph*/,
                                       const InputSpec& /*input*/) {
  return {.box_gain = static_cast<float>(hyp.box),
          .class_gain = static_cast<float>(hyp.cls),
          .distance_gain = static_cast<float>(hyp.dfl),
          .angle_gain = static_cast<float>(hyp.angle),
          .keypoint_gain = static_cast<float>(hyp.pose),
          .visibility_gain = static_cast<float>(hyp.kobj),
          .likelihood_gain = static_cast<float>(hyp.rle)};
}

TrainingPolicy task_policy(std::string_view name, TaskKind task, std::string_view pretrained_example,
                           std::initializer_list<LossTerm> terms) {
  TrainingPolicy policy = ultralytics_policy();
  policy.name = name;
  policy.task = task;
  policy.pretrained_example = pretrained_example;
  policy.loss_terms.insert(policy.loss_terms.end(), terms);
  return policy;
}

// YOLO26 has one more loss term for masks, and one more for keypoints.
const std::vector<TrainingPolicy>& task_policies() {
  constexpr LossTerm kMask{"seg", "Mask loss"};
  constexpr LossTerm kKeypoints{"pose", "Keypoint loss"};
  constexpr LossTerm kVisibility{"kobj", "Keypoint visibility loss"};
  static const std::vector policies{
      task_policy("obb", TaskKind::obb, "yolo11n-obb.pt", {{"angle", "Angle loss"}}),
      task_policy("segment", TaskKind::segment, "yolo11n-seg.pt", {kMask}),
      task_policy("segment26", TaskKind::segment, "yolo26n-seg.pt", {kMask, {"sem", "Semantic loss"}}),
      task_policy("pose", TaskKind::pose, "yolo11n-pose.pt", {kKeypoints, kVisibility}),
      task_policy("pose26", TaskKind::pose, "yolo26n-pose.pt",
                  {kKeypoints, kVisibility, {"rle", "Keypoint likelihood loss"}}),
  };
  return policies;
}

const TrainingPolicy& policy_of_head(const models::Head& head) {
  for (const TrainingPolicy& policy : task_policies()) {
    if (policy.task == head.task.kind && std::ssize(policy.loss_terms) == head.loss_terms) return policy;
  }
  require(head.task.kind == TaskKind::detect, "each task's head has a policy");
  return head.kind == models::HeadKind::anchor_based ? yolov5_policy() : ultralytics_policy();
}

// An end-to-end head needs no suppression. It ranks all pairs of a box and a class, as its exported form does.
NmsOptions suited_to_head(NmsOptions options, const models::Graph& graph) {
  if (!graph.head.type->needs_nms) {
    options.suppress = false;
    options.multi_label = true;
  }
  return options;
}

}  // namespace

const TrainingPolicy& yolov5_policy() {
  static const TrainingPolicy policy{
      .name = "yolov5",
      .loss_terms = {{"box", "Box loss"}, {"obj", "Objectness loss"}, {"cls", "Class loss"}},
      .loss_settings = yolov5_loss,
      .hyperparameter_keys = KeySet::yolov5,
      .base_hyperparameters = "hyp.scratch-low",
      .default_hyp = "hyp.scratch-low",
      .default_hyp_for_shapes = "hyp.shapes",
      .default_optimizer = kernels::OptimizerKind::sgd,
      .drops_leftover_gradients = true,
      .uses_autoanchor = true,
      .map50_weight = 0.1,
      .map50_95_weight = 0.9,
      .nms_for_validation = {.iou = 0.6F},
      .nms_for_detection = {.confidence = 0.25F, .iou = 0.45F, .max_detections = 1000, .multi_label = false},
      .pretrained_example = "yolov5n.pt",
  };
  return policy;
}

const TrainingPolicy& ultralytics_policy() {
  static const TrainingPolicy policy{
      .name = "ultralytics",
      .loss_terms = {{"box", "Box loss"}, {"dfl", "DFL loss"}, {"cls", "Class loss"}},
      .loss_settings = ultralytics_loss,
      .hyperparameter_keys = KeySet::ultralytics,
      .base_hyperparameters = "hyp.anchor-free",
      .warmup_can_be_off = true,
      .freezes_statistics = true,
      .map50_95_weight = 1,
      .nms_for_validation = {.iou = 0.7F},
      .nms_for_detection = {.confidence = 0.25F, .iou = 0.7F, .multi_label = false},
      .pretrained_example = "yolo11n.pt",
  };
  return policy;
}

const TrainingPolicy* policy_named(std::string_view name) {
  for (const TrainingPolicy* policy : {&yolov5_policy(), &ultralytics_policy()}) {
    if (policy->name == name) return policy;
  }
  const auto found = std::ranges::find(task_policies(), name, &TrainingPolicy::name);
  return found != task_policies().end() ? &*found : nullptr;
}

const TrainingPolicy& policy_for(const models::Graph& graph) { return policy_of_head(graph.head); }

const TrainingPolicy& policy_for(const models::ModelSource& source) { return policy_of_head(source.head); }

Hyperparameters default_hyperparameters(const TrainingPolicy& policy) {
  const std::string name(policy.base_hyperparameters);
  return read_hyperparameters({.keys = policy.hyperparameter_keys, .task = policy.task},
                              {name, builtin_text("hyps", name)});
}

NmsOptions validation_nms(const models::Graph& graph) {
  return suited_to_head(policy_for(graph).nms_for_validation, graph);
}

NmsOptions detection_nms(const models::Graph& graph) {
  return suited_to_head(policy_for(graph).nms_for_detection, graph);
}

}  // namespace yolamp::tasks
