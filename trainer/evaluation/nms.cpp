#include "trainer/evaluation/nms.h"

#include <algorithm>
#include <functional>

#include "common/error.h"
#include "kernels/math/anchor_head.h"

namespace yolamp {
namespace {

constexpr size_t kMaxCandidates = 30'000;

struct Candidate {
  float score;
  int row;
  int class_id;

  // Ranks lower. Of equal scores the earlier one wins, so that no result hangs on how a sort breaks ties.
  bool operator<(const Candidate& other) const {
    if (score != other.score) return score < other.score;
    return row != other.row ? row > other.row : class_id > other.class_id;
  }
};

// The best kMaxCandidates of those offered in row order. An untrained network offers millions, so the bar rises
// whenever the list has been cut back, and most are turned away with one comparison.
class Shortlist {
 public:
  explicit Shortlist(float bar) : bar_(bar) {}
  bool admits(float score) const { return score > bar_; }

  // Only what it admits.
  void add(const Candidate& candidate) {
    candidates_.push_back(candidate);
    if (candidates_.size() == 2 * kMaxCandidates) cut_back();
  }

  std::vector<Candidate> take() {
    if (candidates_.size() > kMaxCandidates) cut_back();
    return std::move(candidates_);
  }

 private:
  void cut_back() {
    std::nth_element(candidates_.begin(), candidates_.begin() + kMaxCandidates - 1, candidates_.end(),
                     [](const Candidate& a, const Candidate& b) { return b < a; });
    candidates_.resize(kMaxCandidates);
    bar_ = candidates_.back().score;
  }

  float bar_;
  std::vector<Candidate> candidates_;
};

std::vector<Candidate> find_candidates(std::span<const float> rows, size_t width, const NmsOptions& options) {
  Shortlist shortlist(options.confidence);
  const auto offer = [&](float score, int row, int id) {
    if (shortlist.admits(score) && (options.wanted.empty() || options.wanted[id])) shortlist.add({score, row, id});
  };
  const int count = static_cast<int>(rows.size() / width);
  for (int row = 0; row < count; ++row) {
    const std::span<const float> values = rows.subspan(row * width, width);
    const float objectness = values[kObjectness];
    if (!shortlist.admits(objectness)) continue;  // no score exceeds it
    if (!all_finite(values)) continue;
    const std::span<const float> classes = values.subspan(kFirstClass);
    if (options.multi_label && !options.agnostic) {
      for (int id = 0; id < std::ssize(classes); ++id) offer(objectness * classes[id], row, id);
    } else {
      const auto best = std::ranges::max_element(classes);
      offer(objectness * *best, row, static_cast<int>(best - classes.begin()));
    }
  }
  return shortlist.take();
}

}  // namespace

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

std::vector<Detection> non_max_suppression(std::span<const float> rows, int classes, const NmsOptions& options) {
  const size_t width = kFirstClass + static_cast<size_t>(classes);
  require(classes > 0 && rows.size() % width == 0, "predictions come in whole rows");
  require(options.wanted.empty() || std::ssize(options.wanted) == classes, "each class is wanted or not");
  // A heap, since the detections are usually complete long before the candidates run out.
  std::vector<Candidate> heap = find_candidates(rows, width, options);
  std::ranges::make_heap(heap, std::less());

  std::vector<Detection> detections;
  std::vector<std::vector<Box>> kept_by_class(classes);
  for (; !heap.empty() && std::ssize(detections) < options.max_detections; heap.pop_back()) {
    std::ranges::pop_heap(heap, std::less());
    const Candidate& candidate = heap.back();
    const std::span<const float> values = rows.subspan(candidate.row * width, width);
    const Box box = Box::from_centre(values[0], values[1], values[2], values[3]);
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
