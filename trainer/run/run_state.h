#pragma once

#include <chrono>
#include <optional>

#include "common/shared.h"
#include "models/weights/weights_file.h"
#include "trainer/amp/report.h"
#include "trainer/evaluation/details.h"
#include "trainer/evaluation/metrics.h"
#include "trainer/step/input.h"
#include "trainer/step/learner.h"
#include "trainer/tasks/policy.h"
#include "trainer/tasks/task.h"

namespace yolamp::run {

inline double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

struct EpochResult {
  step::Losses train;
  step::Losses val;           // zeros if the epoch was not validated
  evaluation::Scores scores;  // likewise
  std::array<float, kernels::kParameterGroups> learning_rates{};
  float loss_scale = 1;
  double seconds = 0;
  // Each of these is 0 if unknown. The first two do not count validation.
  double images_per_second = 0;
  double waiting_share = 0;  // of the time spent waiting for the loader
  double ended_at = 0;       // Unix time

  bool validated() const { return scores.images > 0; }
};

// The settings that define a run. They may not change when it is resumed.
struct RunIdentity {
  std::string options;  // YAML
  std::string hyp;      // YAML
  std::string architecture;
  std::vector<std::string> names;
  InputSpec input;
  int batch_size = 0;
  uint64_t data_fingerprint = 0;
  const tasks::TrainingPolicy* policy = &tasks::yolov5_policy();
  kernels::OptimizerKind automatic_optimizer = kernels::OptimizerKind::sgd;  // what --optimizer auto means in this run
  int small_box_level = kernels::LossSettings{}.small_box_level;
  bool uses_polygons = true;  // otherwise augmentation sees only their boxes
  evaluation::BestBy best_by = evaluation::BestBy::fitness;
  bool checks_channels = true;  // see DatasetOptions
};

// The point at which this process started or resumed the current epoch.
struct EpochStart {
  Shared<step::LearnerState> learner;
  int64_t last_update = -1;
  int batches_done = 0;
  // In a bit-reproducible 16-bit run, a step down must go back to the same point however often the run was resumed, so
  // its checkpoints store this.
  bool is_stored = false;
};

// A run between two batches: what a checkpoint holds. A copy shares the tensors.
struct RunState {
  RunIdentity identity;
  Shared<step::LearnerState> learner;
  DType precision = DType::f32;
  std::vector<amp::AmpEvent> events;
  std::string device;  // the one that it last ran on
  double self_check_seconds = 0;
  int64_t last_update = -1;  // the batch of the last update, counted from the start of the run
  std::vector<EpochResult> history;
  int batches_done = 0;  // of the current epoch, as are the two times below
  double epoch_seconds = 0;
  double epoch_waiting_seconds = 0;
  std::optional<EpochStart> epoch_start;  // what the guard goes back to, once `learner` has moved on from it
  int best_epoch = -1;
  evaluation::Metrics best, latest;
  evaluation::ValidationDetails best_details;
  bool out_of_patience = false;

  int epochs_done() const { return static_cast<int>(history.size()); }
  double seconds() const {
    double sum = epoch_seconds;
    for (const EpochResult& row : history) sum += row.seconds;
    return sum;
  }
  const tasks::TrainingPolicy& policy() const { return *identity.policy; }
  // The name of the metric of masks or keypoints, or nothing.
  std::string_view second_metric() const { return tasks::task_for(TaskSpec{policy().task}).second_name(); }
  double fitness(const evaluation::Scores& scores) const {
    return evaluation::fitness(scores, policy(), identity.best_by);
  }
  // The EMA, as a weights file holds it.
  models::Weights weights() const { return {learner->average, identity.architecture, identity.names, identity.input}; }
};

// Where training continues: "epoch 3", or "epoch 3, batch 17".
inline std::string position_of(const RunState& state) {
  return fmt::format("epoch {}{}", state.epochs_done(),
                     state.batches_done > 0 ? fmt::format(", batch {}", state.batches_done) : "");
}

}  // namespace yolamp::run
