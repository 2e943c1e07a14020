#pragma once

#include "trainer/learner.h"

namespace yolamp {

struct ReplayVerdict {
  bool agrees = false;
  std::string reason;  // as a clause
};

// Takes two steps that move no weight on a new learner that records, so one plain and one replayed, and compares them.
ReplayVerdict hold_replay_to_plain(Learner& learner, const LearnerOptions& options, const Input& batch,
                                   bool deterministic);

}  // namespace yolamp
