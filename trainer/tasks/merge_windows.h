#pragma once

#include <span>
#include <vector>

#include "common/boxes.h"
#include "data/batch.h"
#include "trainer/tasks/nms.h"

namespace yolamp::tasks {

// What was found in one window of an image, after NMS and in the image's pixels.
struct WindowDetections {
  data::Placement placement;
  std::vector<Detection> detections;
};

// The options for each window. They let fainter pieces through, so that the threshold does not change an object's box.
NmsOptions window_options(NmsOptions merged);

// Joins what overlapping tiles found into one detection for each object, most confident first. The windows are in the
// order of Sheet::cover().
std::vector<Detection> merge_windows(std::span<const WindowDetections> windows, const NmsOptions& options);
// The same for oriented boxes. Pieces are joined into the smallest rectangle around them.
std::vector<Detection> merge_oriented_windows(std::span<const WindowDetections> windows, const NmsOptions& options);

}  // namespace yolamp::tasks
