#include "trainer/evaluation/matching.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>

#include "common/error.h"

namespace yolamp::evaluation {
namespace {

// Rounded as numpy.linspace does, which decides the cases that fall exactly on a threshold.
double iou_threshold(int index) { return index == kThresholds - 1 ? 0.95 : index * ((0.95 - 0.5) / 9) + 0.5; }

struct Match {
  uint16_t right = 0;
  uint16_t wrong = 0;
};

// At each threshold, the unmatched object that a detection overlaps most; the last one wins a tie.
struct BestObjects {
  std::array<double, kThresholds> overlaps{};  // 0 where there is none
  std::array<size_t, kThresholds> objects{};

  void consider(size_t object, double overlap, uint16_t taken) {
    for (int t = 0; t < kThresholds && overlap >= iou_threshold(t); ++t) {
      if ((taken >> t & 1) != 0 || overlap < overlaps[t]) continue;
      overlaps[t] = overlap;
      objects[t] = object;
    }
  }
};

// A detection takes an object of its class that counts, or else one that does not. `taken` has a bit for each threshold
// at which an object is already matched, which a crowd never is.
Match match_in_class(const Detection& detection, std::span<const Annotation> truth, const std::vector<bool>& ignored,
                     std::span<const double> overlaps, std::span<uint16_t> taken) {
  BestObjects counted;
  BestObjects excusing;
  for (size_t object = 0; object < truth.size(); ++object) {
    if (truth[object].class_id != detection.class_id) continue;
    const bool crowd = truth[object].crowd;
    (crowd || (!ignored.empty() && ignored[object]) ? excusing : counted)
        .consider(object, overlaps[object], crowd ? 0 : taken[object]);
  }
  Match result;
  for (int t = 0; t < kThresholds; ++t) {
    if (counted.overlaps[t] > 0) {
      taken[counted.objects[t]] |= 1 << t;
      result.right |= 1 << t;
    } else if (excusing.overlaps[t] > 0) {
      taken[excusing.objects[t]] |= 1 << t;
    } else {
      result.wrong |= 1 << t;
    }
  }
  return result;
}

// For the confusion matrix: takes the unmatched object of any class that a detection overlaps most, and returns its
// class.
int match_in_any_class(const Detection& detection, std::span<const Annotation> truth, std::span<const double> overlaps,
                       std::vector<bool>& taken) {
  double best_overlap = iou_threshold(0);
  size_t best = truth.size();
  for (size_t object = 0; object < truth.size(); ++object) {
    if (taken[object] || truth[object].crowd) continue;
    const double value = overlaps[object];
    // If one box has two labels, the one of the detection's class wins.
    if (value > best_overlap ||
        (value == best_overlap && (best == truth.size() || truth[object].class_id == detection.class_id))) {
      best_overlap = value;
      best = object;
    }
  }
  if (best == truth.size()) return kBackground;
  taken[best] = true;
  return truth[best].class_id;
}

}  // namespace

std::vector<Outcome> match_detections(int image, std::span<const Detection> detections,
                                      std::span<const Annotation> objects, const tasks::Truth& truth, int per_class) {
  for (const Detection& detection : detections) require(!std::isnan(detection.confidence), "a confidence is a number");
  std::vector<std::reference_wrapper<const Detection>> ranked(detections.begin(), detections.end());
  std::ranges::stable_sort(ranked, std::greater(), &Detection::confidence);
  std::vector<double> overlaps(objects.size());
  std::vector<uint16_t> taken(objects.size());
  std::vector<bool> taken_by_any_class(objects.size());
  std::map<int, int> scored;  // by class
  std::vector<Outcome> outcomes;
  outcomes.reserve(ranked.size());
  for (const Detection& detection : ranked) {
    if (std::ssize(ranked) > per_class && ++scored[detection.class_id] > per_class) continue;
    truth.similarities(detection, overlaps);
    const auto [right, wrong] = match_in_class(detection, objects, truth.ignored, overlaps, taken);
    outcomes.push_back({detection.confidence, image, detection.class_id, right, wrong,
                        match_in_any_class(detection, objects, overlaps, taken_by_any_class)});
  }
  return outcomes;
}

}  // namespace yolamp::evaluation
