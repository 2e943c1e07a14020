#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "common/boxes.h"

namespace yolamp::data {

// What a picture shows of one object, true or predicted, in pixels. Each task sets the parts that it has.
struct Figure {
  Box box;
  int class_id = 0;
  float confidence = 1;
  std::vector<Point> corners;                // of an oriented box, which is drawn in place of `box`
  std::vector<std::vector<Point>> outlines;  // of a mask, which is filled by the even-odd rule
  std::vector<Point> keypoints;
  std::vector<std::array<Point, 2>> limbs;

  // The name is written above this point.
  Point top_corner() const {
    return corners.empty() ? Point{box.x1, box.y1} : std::ranges::min(corners, {}, &Point::y);
  }
};

}  // namespace yolamp::data
