#pragma once

#include <span>

#include "common/geometry.h"

namespace yolamp::data {

// The same rectangle in Ultralytics' form: the width is the longer side, and the angle is from -pi/4 up to 3 pi/4.
RotatedBox canonical(RotatedBox box);

// The rectangle of least area around the points, in that form.
RotatedBox enclosing_rectangle(std::span<const Point> points);

// The smallest rectangle around the points that has a side at this angle, in that form. There must be a point.
RotatedBox rectangle_along(float angle, std::span<const Point> points);

}  // namespace yolamp::data
