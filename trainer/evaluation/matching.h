#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/tasks/task.h"

namespace yolamp::evaluation {

constexpr int kThresholds = 10;  // of similarity: 0.5, 0.55, ..., 0.95
constexpr int kBackground = -1;  // in place of a class id

// How one detection was matched. Bit i of `right` and `wrong` is for the i-th threshold. If neither is set, the
// detection fell on a crowd or an ignored object, and does not count.
struct Outcome {
  float confidence = 0;
  int image = 0;
  int class_id = 0;
  uint16_t right = 0;
  uint16_t wrong = 0;
  int object_class = kBackground;  // of the object that it matches when classes are ignored
};

// Matches one image's detections to its true objects as pycocotools does, most confident first. Only the first
// `per_class` of each class are scored.
std::vector<Outcome> match_detections(int image, std::span<const Detection> detections,
                                      std::span<const Annotation> objects, const tasks::Truth& truth, int per_class);

}  // namespace yolamp::evaluation
