#pragma once

#include "trainer/amp/guard.h"
#include "trainer/setup.h"

namespace yolamp {

// Scores the averaged weights after an epoch, and keeps track of the best one.
class EpochValidator {
 public:
  // `setup`, `amp` and `threads` must outlive this.
  EpochValidator(const Setup& setup, const LoaderOptions& loading, const AmpReport& amp, ThreadPool& threads)
      : setup_(setup), amp_(amp), threads_(threads), loader_(setup.dataset.val, loading) {}

  bool is_due(int epoch) const { return setup_.options.validate_each_epoch || epoch + 1 == setup_.options.epochs; }
  // Has the first batches made meanwhile.
  void prepare() { loader_.start(); }
  // In the guard's precision, or else in fp32. `give_up` is asked after each batch.
  Validation run(Guard& guard, int epoch, const std::function<bool()>& give_up);
  // Enters the epoch as the latest, and perhaps as the best or as the last that --patience allows.
  void rank(const Validation& validation, int epoch, RunState& state) const;

 private:
  Validation run_in(DType precision, Guard& guard, const std::function<bool()>& give_up);

  const Setup& setup_;
  const AmpReport& amp_;
  ThreadPool& threads_;
  Loader loader_;
};

}  // namespace yolamp
