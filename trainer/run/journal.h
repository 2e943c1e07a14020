#pragma once

#include "trainer/options/train_options.h"
#include "trainer/report/run_report.h"
#include "trainer/run/run_folder.h"

namespace yolamp {

// What hangs off the training loop: the log, and the files of the run folder.
class Journal {
 public:
  // All must outlive this. It does nothing unless it `writes`, as only rank 0's does.
  Journal(const RunFolder& folder, const TrainOptions& options, const Dataset& dataset, const AmpReport& amp,
          bool writes)
      : folder_(folder), options_(options), amp_(amp), report_(folder, options, dataset, amp), writes_(writes) {}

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

 private:
  void save(const RunState& state);
  void write_reports(const RunState& state, std::string_view status, std::string_view error = {});
  void write_results(const RunState& state, std::string_view status) const;

  const RunFolder& folder_;
  const TrainOptions& options_;
  const AmpReport& amp_;
  RunReport report_;
  bool writes_;
  std::optional<Weights> unsaved_best_;
  bool unsaved_ = true;
};

}  // namespace yolamp
