#pragma once

#include "common/progress.h"
#include "kernels/ranks.h"

namespace yolamp {

// Decides between batches, alike on every rank, when to save and when to stop.
class Pacer {
 public:
  enum class Due { nothing, checkpoint, stop };

  // `interval` is the seconds between checkpoints.
  Pacer(Ranks& ranks, double interval) : ranks_(ranks), interval_(interval) {}

  Due poll();
  void saved(double seconds_taken);

 private:
  Ranks& ranks_;
  double interval_;
  Stopwatch since_poll_, since_save_;
  double save_seconds_ = 0;
};

}  // namespace yolamp
