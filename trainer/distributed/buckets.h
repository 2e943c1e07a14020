#pragma once

#include "kernels/ranks.h"
#include "models/plan/schedule.h"

namespace yolamp {

// Sums one backward pass's gradients over the ranks, in pieces that are sent while the pass goes on. It finishes the
// convolutions' weights from the last to the first, so each piece is one stretch of the flat array.
class GradientBuckets {
 public:
  GradientBuckets(const ParameterLayout& layout, float* gradients, Communicator& communicator)
      : layout_(layout),
        gradients_(gradients),
        communicator_(communicator),
        unsent_(layout.group_ends()[kConvWeights]) {}

  void after(const Step& step);
  // Sends the rest. Work that is queued after this sees the sums.
  void finish();

 private:
  void send(int64_t first, int64_t end);

  const ParameterLayout& layout_;
  float* gradients_;
  Communicator& communicator_;
  int64_t unsent_;  // the convolutions' weights up to here
};

}  // namespace yolamp
