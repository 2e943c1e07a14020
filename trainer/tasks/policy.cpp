#include "trainer/tasks/policy.h"

#include <cmath>

#include "common/configs.h"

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
          .distance_gain = static_cast<float>(hyp.dfl)};
}

const TrainingPolicy& policy_of_head(models::HeadKind head) {
  return head == models::HeadKind::anchor_based ? yolov5_policy() : ultralytics_policy();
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

const TrainingPolicy& policy_for(const models::Graph& graph) { return policy_of_head(graph.head.kind); }

const TrainingPolicy& policy_for(const models::ModelSource& source) { return policy_of_head(source.head); }

Hyperparameters default_hyperparameters(const TrainingPolicy& policy) {
  const std::string name(policy.base_hyperparameters);
  return read_hyperparameters({.keys = policy.hyperparameter_keys}, {name, builtin_text("hyps", name)});
}

NmsOptions validation_nms(const models::Graph& graph) {
  return suited_to_head(policy_for(graph).nms_for_validation, graph);
}

NmsOptions detection_nms(const models::Graph& graph) {
  return suited_to_head(policy_for(graph).nms_for_detection, graph);
}

}  // namespace yolamp::tasks
