#pragma once

#include <optional>

#include "common/thread_pool.h"
#include "trainer/amp/guard.h"
#include "trainer/loop/checkpoint_policy.h"
#include "trainer/loop/device_cache.h"
#include "trainer/loop/epoch_validator.h"
#include "trainer/loop/run_writer.h"
#include "trainer/loop/setup.h"
#include "trainer/loop/snapshots.h"

namespace yolamp::loop {

// All that surrounds the training loop in loop.cpp: the loaders, the precision guard, validation, checkpoints and the
// log. Every rank makes the same calls. After a call has returned a fault, the next one must be step_down().
class TrainingRun {
 public:
  // `setup` must outlive this.
  explicit TrainingRun(Setup& setup);

  // Runs the self-check, and creates the learner in the precision that it chose.
  void start();
  // Whether the last epoch is done, --patience has run out, or a stop was requested.
  bool is_over() const { return state_.epochs_done() >= epochs_ || state_.out_of_patience || stopping_; }
  bool is_stopping() const { return stopping_; }
  // Whether --hours have passed, which ends the epoch where it is.
  bool is_out_of_time() const { return out_of_time_; }
  // With --hours, this changes from epoch to epoch.
  int epochs() const { return epochs_; }
  // The last good state. The learner is ahead of it between checkpoints.
  const run::RunState& state() const { return state_; }
  int batches() const { return loader_.batches(); }
  // Any other call may invalidate the reference.
  step::Learner& learner() { return guard_->learner(); }

  // Starts the next epoch, or resumes it at the saved batch.
  void begin_epoch();
  // `done` counts this epoch's finished batches, and `last_update` is the latest batch that ended in an update, counted
  // from the start of the run.
  models::Input next_batch(int done, int64_t last_update);
  // Looks for non-finite values, and takes a snapshot, saves or stops if one of these is due.
  std::optional<amp::Fault> after_batch(int done, int64_t last_update);
  // The epoch's mean losses so far, for the progress bar.
  std::string loss_note() const;
  // Validates if that is due, and then records and saves the epoch. `last` has the rates of its last batch.
  std::optional<amp::Fault> end_epoch(const kernels::UpdateSettings& last);
  // Goes back to the start of the epoch, in the next precision that works.
  void step_down(const amp::Fault& fault);

  // Writes the final files. If the run was stopped early, it returns the error to exit with.
  std::optional<Error> finish();
  // Saves the last good state after `error`.
  void abort(const Error& error);

 private:
  void adopt_chosen_precision();
  void plan_epochs();
  bool validation_is_due() const { return options_.validate_each_epoch || epoch_.index + 1 == epochs_ || out_of_time_; }
  CheckpointPolicy::Due poll();
  void save_or_stop(CheckpointPolicy::Due due);

  Setup& setup_;
  const options::TrainOptions& options_;
  run::RunState state_;
  amp::AmpReport amp_;
  ThreadPool threads_;
  DeviceCache device_cache_;
  data::Loader loader_;
  EpochValidator validator_;
  data::Batch sample_;                    // the first batch, for the self-check and the report
  models::NamedTensors checked_weights_;  // those that a precision is checked with
  amp::CheckSubject subject_;
  Snapshots snapshots_;
  RunWriter writer_;
  CheckpointPolicy checkpoints_;
  std::optional<amp::Guard> guard_;
  data::Epoch epoch_;
  int epochs_ = 0;
  bool out_of_time_ = false;
  bool stopping_ = false;
};

}  // namespace yolamp::loop
