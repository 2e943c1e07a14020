#pragma once

#include <span>
#include <vector>

#include "common/geometry.h"
#include "data/images/image.h"

// From polygons to a mask, and back.
namespace yolamp::tasks {

// The union of the polygons, with exactly the pixels that pycocotools gives them.
RunLengthMask mask_of(std::span<const std::vector<Point>> polygons, data::Size image);

// One polygon along the edges of the mask's pixels, since a YOLO label holds no more. Its parts are joined by bridges
// of no width, and its holes are filled, as Ultralytics' are.
std::vector<Point> polygon_of(const RunLengthMask& mask);

}  // namespace yolamp::tasks
