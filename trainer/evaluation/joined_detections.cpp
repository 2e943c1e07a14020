#include "trainer/evaluation/joined_detections.h"

#include "trainer/distributed/agreement.h"

namespace yolamp::evaluation {
namespace {

// A detection without its lists, which travel apart.
struct FixedPart {
  Box box;
  int class_id;
  float confidence;
  std::optional<RotatedBox> rotated;
  int mask_width, mask_height;
  size_t runs, keypoints;
};

template <class T>
std::vector<T> take_first(size_t count, std::span<const T>& rest) {
  const std::span<const T> taken = rest.first(count);
  rest = rest.subspan(count);
  return {taken.begin(), taken.end()};
}

}  // namespace

std::vector<Detection> joined_detections(kernels::Ranks& ranks, std::span<const Detection> mine) {
  std::vector<FixedPart> parts;
  std::vector<uint32_t> runs;
  std::vector<PredictedKeypoint> keypoints;
  for (const auto& [box, class_id, confidence, rotated, mask, points] : mine) {
    parts.push_back({box, class_id, confidence, rotated, mask.width, mask.height, mask.runs.size(), points.size()});
    runs.insert(runs.end(), mask.runs.begin(), mask.runs.end());
    keypoints.insert(keypoints.end(), points.begin(), points.end());
  }
  runs = distributed::joined<uint32_t>(ranks, runs);
  keypoints = distributed::joined<PredictedKeypoint>(ranks, keypoints);
  std::span<const uint32_t> runs_left = runs;
  std::span<const PredictedKeypoint> keypoints_left = keypoints;
  std::vector<Detection> all;
  for (const FixedPart& part : distributed::joined<FixedPart>(ranks, parts)) {
    all.push_back({part.box,
                   part.class_id,
                   part.confidence,
                   part.rotated,
                   {part.mask_width, part.mask_height, take_first(part.runs, runs_left)},
                   take_first(part.keypoints, keypoints_left)});
  }
  return all;
}

}  // namespace yolamp::evaluation
