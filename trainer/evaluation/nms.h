#pragma once

#include <span>
#include <vector>

#include "common/boxes.h"

namespace yolamp {

struct NmsOptions {
  float confidence = 0.001F;
  float iou = 0.6F;
  int max_detections = 300;
  bool multi_label = true;  // a box may be reported under several classes
};

// From one image's rows of op::AnchorDecode to its detections, most confident first. Classes do not suppress each
// other.
std::vector<Detection> non_max_suppression(std::span<const float> rows, int classes, const NmsOptions& options);

}  // namespace yolamp
