#pragma once

#include "trainer/options/train_options.h"
#include "trainer/report/run_report.h"
#include "trainer/run/background_writer.h"
#include "trainer/run/run_folder.h"

namespace yolamp {

// What hangs off the training loop: the log, and the files of the run folder. epoch_done() and checkpoint()
// write in the background; every call that writes first waits for the one before, and throws its error.
class Journal {
 public:
  // All must outlive this. It does nothing unless it `writes`, as only rank 0's does.
  Journal(const RunFolder& folder, const TrainOptions& options, const Dataset& dataset, const AmpReport& amp,
          bool writes)
      : folder_(folder),
        options_(options),
        amp_(amp),
        writes_(writes),
        report_(folder, options, dataset, written_amp_) {}

  void first_batch(const Batch& batch, const RunState& state);
  void started(const RunState& state, int batches);
  void epoch_done(const RunState& state, bool validated);
  // Within an epoch.
  void checkpoint(const RunState& state);
  // So that a job which is killed within this epoch does not resume in the precision that failed.
  void stepped_down(const RunState& last_good);
  static void replicas(int ranks, int realigned_epochs);
  // Each saves whatever --nosave has held back.
  void finished(const RunState& state);
  void stopped(const RunState& state);
  void failed(const RunState& last_good, const Error& error);

  // Throws the error of a write that has failed in the background.
  void check() { writer_.check(); }
  // From now, with what is being written.
  double seconds_to_save() const { return writer_.seconds_for_another(); }

 private:
  // Until the next job starts, the caller may use what is the writer's.
  void take_over();
  void write_epoch(const RunState& state);
  void write_weights_of(const LearnerState& learner, const RunIdentity& identity, std::string_view name) const;
  void save(const RunState& state);
  void write_reports(const RunState& state, std::string_view status, std::string_view error = {});
  void write_results(const RunState& state, std::string_view status) const;

  const RunFolder& folder_;
  const TrainOptions& options_;
  const AmpReport& amp_;
  bool writes_;
  // The writer's, while it has a job.
  AmpReport written_amp_;
  RunReport report_;
  std::optional<Shared<LearnerState>> unsaved_best_;
  bool unsaved_ = true;
  BackgroundWriter writer_;  // last, so that it ends first
};

}  // namespace yolamp
