#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "common/input_spec.h"
#include "kernels/math/loss.h"
#include "kernels/math/optimizer.h"
#include "models/weights/model.h"
#include "trainer/tasks/hyperparameters.h"
#include "trainer/tasks/nms.h"

namespace yolamp::tasks {

struct LossTerm {
  std::string_view name;   // in the log, and in results.csv as train/NAME_loss
  std::string_view title;  // of its chart in the report
};

// What differs between YOLOv5's training and Ultralytics', and between its tasks. The layers above read these fields,
// and never ask which head a model has.
struct TrainingPolicy {
  std::string_view name;  // checkpoints store it
  TaskKind task = TaskKind::detect;
  std::vector<LossTerm> loss_terms;  // in the order of LossRecord::sums
  kernels::LossSettings (*loss_settings)(const Hyperparameters&, const models::Graph&, const InputSpec&) = nullptr;

  KeySet hyperparameter_keys = KeySet::yolov5;
  std::string_view base_hyperparameters;  // the built-in file that --hyp and --set override
  // The values that --hyp takes if it is not given. If they are empty, it stays unset.
  std::string_view default_hyp, default_hyp_for_shapes;
  std::optional<kernels::OptimizerKind> default_optimizer;  // if empty, choose_optimizer() decides

  bool drops_leftover_gradients = false;  // those still waiting for an update when an epoch ends
  bool warmup_can_be_off = false;         // by warmup_epochs 0; otherwise warm-up lasts at least 100 batches
  bool freezes_statistics = false;        // a frozen layer that no gradient reaches keeps its running statistics too
  bool uses_autoanchor = false;

  // Fitness is this weighted sum of the two mAPs. Without --best-by, it picks the best epoch and drives --patience.
  double map50_weight = 0, map50_95_weight = 0;

  // Read these through validation_nms() and detection_nms(), which allow for a head that needs no NMS.
  NmsOptions nms_for_validation, nms_for_detection;

  // The pretrained file that the warning about training from scratch suggests, if the model has none of its own.
  std::string_view pretrained_example;
};

const TrainingPolicy& yolov5_policy();
const TrainingPolicy& ultralytics_policy();  // YOLOv8 and later, for detection
// Null if there is none.
const TrainingPolicy* policy_named(std::string_view name);

const TrainingPolicy& policy_for(const models::Graph& graph);
const TrainingPolicy& policy_for(const models::ModelSource& source);

Hyperparameters default_hyperparameters(const TrainingPolicy& policy);

// The defaults of validation, and those of detect and export.
NmsOptions validation_nms(const models::Graph& graph);
NmsOptions detection_nms(const models::Graph& graph);

}  // namespace yolamp::tasks
