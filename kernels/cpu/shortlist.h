#pragma once

#include <span>
#include <vector>

#include "kernels/shortlist.h"

namespace yolamp::cpu {

struct Shortlisted {
  std::vector<BoxCandidate> candidates;
  bool finite = true;
};

// op::Shortlist for one image, on the calling thread.
Shortlisted shortlist(std::span<const float> rows, CandidateRule rule, int limit);

void run(const op::Shortlist& op);

}  // namespace yolamp::cpu
