#pragma once

#include "common/progress.h"
#include "trainer/amp/guard.h"
#include "trainer/evaluation/validate.h"
#include "trainer/run/run_state.h"

namespace yolamp::loop {

// Keeps a run's last good state on the host. It is updated from the learner at each checkpoint and each epoch's end,
// and is what the run goes back to after a fault.
class Snapshots {
 public:
  // All must outlive this.
  Snapshots(run::RunState& state, const amp::CheckSubject& subject, ThreadPool& threads)
      : state_(state), subject_(subject), threads_(threads) {}

  // Call this when training starts or resumes from the state.
  void start_clock();
  // The time that the run has trained and validated for, up to now.
  double seconds() const { return state_.seconds() + clock_.seconds(); }
  void waited_for_loader(double seconds) { waited_ += seconds; }

  // Copies the learner's state, or returns a fault if that is not finite. Every rank must call it.
  std::optional<amp::Fault> take(amp::Guard& guard, int64_t last_update, int batches_done, bool ends_epoch);
  // Returns the state to where this process started or resumed the epoch.
  void go_back();
  // Adds the epoch, of `images`, to the history.
  void close_epoch(const evaluation::Validation& validation, const kernels::UpdateSettings& last, size_t images);

  // How often the ranks' replicas differed at an epoch's end.
  int resynchronized_epochs() const { return resynchronized_epochs_; }

 private:
  run::RunState& state_;
  const amp::CheckSubject& subject_;
  ThreadPool& threads_;
  // An older snapshot, whose memory is reused because fresh memory costs more in page faults than the copy itself.
  Shared<step::LearnerState> outdated_;
  std::vector<float> staging_;
  Stopwatch clock_;  // both since the last snapshot
  double waited_ = 0;
  int resynchronized_epochs_ = 0;
};

}  // namespace yolamp::loop
