#pragma once

#include "data/loader.h"
#include "trainer/amp/candidate.h"
#include "trainer/amp/probe.h"

namespace yolamp {

// Keeps a learner in a precision that works. Overflows are the learner's own business; the guard steps in when they
// persist, and steps down from fp16 to bf16 to fp32. The ranks of a team call it in step, and decide alike.
class Guard {
 public:
  // Starts in the report's precision, and records its events there. All arguments but `state` must outlive this.
  Guard(const CheckSubject& subject, const Team& team, const AmpRequest& request, AmpReport& report,
        const LearnerState& state, int epoch);
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  // Invalidated by inspect(), restore() and step_down().
  Learner& learner() { return *learner_; }
  DType precision() const { return options_.precision; }
  // The most images that the self-check has run at once in this precision, on this rank.
  int images_checked() const { return subject_.batch.in_parts(options_.images_at_once).front().shape.n; }

  // Or goes on with one, of which the learner has had `batches_done`.
  void start_epoch(const LossSettings& loss, int batches_done);
  // Whether to inspect after the update that ended `batches_done` batches. On a GPU not always, since that waits.
  bool is_due(int batches_done) const;
  // For display. On a GPU as of the last inspection, so that it waits for nothing.
  LossRecord recent_losses() const { return subject_.backend.is_gpu() ? losses_ : learner_->losses(); }
  // Looks at what happened since the last call. If it is suspect, replays those batches at the lowest loss scale,
  // and leaves the learner's state and the loader's position as they were.
  std::optional<Fault> inspect(Loader& loader, const Epoch& epoch, int batches_done);

  // Where the self-check had to leave out an engine, each new shape is checked before it runs. This is what failed.
  std::optional<Fault> wrong_op() const;

  // Goes back to `good` in the next precision that works. With none left, or under --amp-strict, it is an error.
  void step_down(const Fault& fault, const LearnerState& good, int epoch);

  // Goes on from `state` in the same precision.
  void restore(const LearnerState& state) { learner_.emplace(subject_.backend, subject_.layout, state, options_); }

  void record(AmpEvent event);

 private:
  void start(const LearnerState& state, DType precision, int epoch);
  void check_shape(const ScheduleKey& key);
  std::optional<Fault> replay(Loader& loader, const Epoch& from, int end);
  const Candidate& candidate(DType precision);

  const CheckSubject& subject_;
  const Team& team_;
  const AmpRequest& request_;
  AmpReport& report_;
  LearnerOptions options_;
  std::optional<Learner> learner_;
  std::set<ScheduleKey> checked_shapes_;
  std::optional<Fault> wrong_op_;
  // At the last inspection.
  int inspected_batches_ = 0;
  UpdateState status_;
  LossRecord losses_{};
  int unexplained_ = 0;
  bool epoch_was_troubled_ = false;
};

}  // namespace yolamp
