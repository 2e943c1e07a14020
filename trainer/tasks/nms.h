#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "common/boxes.h"
#include "kernels/math/candidates.h"

namespace yolamp::tasks {

// NMS looks at no more than this many candidates of an image.
constexpr int kMaxCandidates = 30'000;

struct NmsOptions {
  float confidence = 0.001F;
  float iou = 0.6F;
  int max_detections = 300;
  bool multi_label = true;       // a box may be reported under several classes
  bool suppress = true;          // if false, the most confident candidates are taken as they are
  bool agnostic = false;         // boxes of different classes suppress each other too
  std::vector<bool> wanted;      // by class; empty for all
  bool keep_empty_masks = true;  // validation scores their boxes, and detect leaves them out
};

// Which predictions count as candidates. `wanted` points to options.wanted as bytes, in the backend's memory.
kernels::CandidateRule candidate_rule(const NmsOptions& options, int classes, const uint8_t* wanted);

inline Box box_of(const kernels::BoxCandidate& candidate) {
  return Box::from_centre(candidate.box[0], candidate.box[1], candidate.box[2], candidate.box[3]);
}

// Takes candidates, most confident first, until there are enough. `is_suppressed(candidate, group)` is asked of each in
// turn, and only those of one group may suppress each other.
template <class IsSuppressed>
std::vector<kernels::BoxCandidate> best_candidates(std::vector<kernels::BoxCandidate> candidates,
                                                   const NmsOptions& options, IsSuppressed is_suppressed) {
  // A heap is quicker than a sort, since the detections are usually complete long before the candidates run out.
  std::ranges::make_heap(candidates, std::less());
  std::vector<kernels::BoxCandidate> kept;
  for (; !candidates.empty() && std::ssize(kept) < options.max_detections; candidates.pop_back()) {
    std::ranges::pop_heap(candidates, std::less());
    const kernels::BoxCandidate& best = candidates.back();
    if (!options.suppress || !is_suppressed(best, options.agnostic ? 0 : best.class_id)) kept.push_back(best);
  }
  return kept;
}

// The candidates of one image that are kept, most confident first.
std::vector<kernels::BoxCandidate> non_max_suppression(std::vector<kernels::BoxCandidate> candidates, int classes,
                                                       const NmsOptions& options);

}  // namespace yolamp::tasks
