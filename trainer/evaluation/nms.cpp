#include "trainer/evaluation/nms.h"

#include <algorithm>
#include <functional>

#include "common/error.h"
#include "kernels/cpu/shortlist.h"

namespace yolamp {

NmsOptions nms_options(HeadKind head) {
  return {.iou = head == HeadKind::anchor_based ? 0.6F : 0.7F, .suppress = head != HeadKind::twin};
}

NmsOptions detection_options(HeadKind head) {
  if (head == HeadKind::anchor_based)
    return {.confidence = 0.25F, .iou = 0.45F, .max_detections = 1000, .multi_label = false};
  // A twin head ranks pairs of a box and a class, here as in its exported form.
  return {.confidence = 0.25F, .iou = 0.7F, .multi_label = head == HeadKind::twin, .suppress = head != HeadKind::twin};
}

bool all_finite(std::span<const float> predictions) {
  int count = 0;  // no early exit, so that the loop is vectorised
  for (const float value : predictions) count |= static_cast<int>(!is_finite(value));
  return count == 0;
}

CandidateRule candidate_rule(const NmsOptions& options, int classes, const uint8_t* wanted) {
  require(options.wanted.empty() || std::ssize(options.wanted) == classes, "each class is wanted or not");
  return {classes, options.confidence, options.multi_label && !options.agnostic,
          options.wanted.empty() ? nullptr : wanted};
}

std::vector<Detection> non_max_suppression(std::span<const float> rows, int classes, const NmsOptions& options) {
  require(classes > 0 && rows.size() % (kFirstClass + classes) == 0, "predictions come in whole rows");
  const std::vector<uint8_t> wanted(options.wanted.begin(), options.wanted.end());
  return select_detections(
      cpu::shortlist(rows, candidate_rule(options, classes, wanted.data()), kMaxCandidates).candidates, classes,
      options);
}

std::vector<Detection> select_detections(std::vector<BoxCandidate> candidates, int classes, const NmsOptions& options) {
  // A heap, since the detections are usually complete long before the candidates run out.
  std::ranges::make_heap(candidates, std::less());

  std::vector<Detection> detections;
  std::vector<std::vector<Box>> kept_by_class(classes);
  for (; !candidates.empty() && std::ssize(detections) < options.max_detections; candidates.pop_back()) {
    std::ranges::pop_heap(candidates, std::less());
    const BoxCandidate& candidate = candidates.back();
    const Box box = Box::from_centre(candidate.box[0], candidate.box[1], candidate.box[2], candidate.box[3]);
    std::vector<Box>& kept = kept_by_class[options.agnostic ? 0 : candidate.class_id];
    if (options.suppress &&
        std::ranges::any_of(kept, [&](const Box& better) { return iou(box, better) > options.iou; }))
      continue;
    kept.push_back(box);
    detections.push_back({.box = box, .class_id = candidate.class_id, .confidence = candidate.score});
  }
  return detections;
}

}  // namespace yolamp
