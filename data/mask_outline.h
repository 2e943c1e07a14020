#pragma once

#include <span>
#include <vector>

#include "common/geometry.h"

namespace yolamp::data {

// The outlines of a mask's parts and of their holes, along the edges of its pixels. Filled by the even-odd rule, they
// give the mask exactly. Pixels that touch at a corner are one part. Time and memory depend only on the number of runs.
std::vector<std::vector<Point>> outlines_of(const RunLengthMask& mask);

// Positive if the polygon runs clockwise on the screen, as the outline of a part does, and negative for that of a hole.
double signed_area(std::span<const Point> polygon);

}  // namespace yolamp::data
