#pragma once

#include "models/weights/weights_file.h"
#include "trainer/amp/report.h"
#include "trainer/evaluation/validate.h"
#include "trainer/learner.h"

namespace yolamp {

struct EpochResult {
  Losses train{};
  Losses val{};   // zeros if the epoch was not validated
  Scores scores;  // likewise
  std::array<float, kParameterGroups> learning_rates{};
  float loss_scale = 1;
  double seconds = 0;
};

// What fixes a run, and may not change when it is resumed.
struct RunIdentity {
  std::string options;  // YAML
  std::string hyp;      // YAML
  std::string architecture;
  std::vector<std::string> names;
  int image_size = 0;
  int batch_size = 0;
  uint64_t data_fingerprint = 0;
  bool anchor_free = false;
  OptimizerKind automatic_optimizer = OptimizerKind::sgd;  // what --optimizer auto means in this run
};

// A run between two epochs: what a checkpoint holds, and what the guard goes back to.
struct RunState {
  RunIdentity identity;
  LearnerState learner;
  DType precision = DType::f32;
  std::vector<AmpEvent> events;
  std::string device;  // the latest, with the time that its self-check took
  double self_check_seconds = 0;
  int64_t last_update = -1;  // the batch, counted from the start of the run
  std::vector<EpochResult> history;
  int best_epoch = -1;
  Metrics best, latest;
  bool out_of_patience = false;

  int epochs_done() const { return static_cast<int>(history.size()); }
  // The loss term between the box's and the classes'.
  std::string_view second_term() const { return identity.anchor_free ? "dfl" : "obj"; }
  // The EMA, as a weights file holds it.
  Weights weights() const { return {learner.average, identity.architecture, identity.names, identity.image_size}; }
};

}  // namespace yolamp
