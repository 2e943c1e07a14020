#pragma once

#include <span>
#include <vector>

#include "common/geometry.h"
#include "data/images/image.h"

namespace yolamp::data {

// Neighbouring pixels of row `y`; x2 is past the end.
struct PixelRun {
  int y, x1, x2;
};

// Appends the pixels whose centres lie inside an odd number of the polygons, so that one can be a hole in another.
void scan_polygons(std::span<const std::vector<Point>> polygons, Size size, std::vector<PixelRun>& runs);

// The x at which the line through `from` and `to` reaches `y`.
inline float crossing_at(Point from, Point to, float y) {
  return from.x + (to.x - from.x) * ((y - from.y) / (to.y - from.y));
}

}  // namespace yolamp::data
