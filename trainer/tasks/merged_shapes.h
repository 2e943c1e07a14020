#pragma once

#include <span>

#include "common/boxes.h"
#include "trainer/tasks/convex_polygon.h"

// The geometry that merging tiles needs, once for upright boxes and once for oriented ones.
namespace yolamp::tasks {

struct UprightShapes {
  using Shape = Box;

  static Box of(const Detection& detection) { return detection.box; }
  static Box bounds(const Box& box) { return box; }
  static float shared(const Box& a, const Box& b) { return intersection(a, b); }
  // Grows `box` to hold `piece`. `seen` are the windows that gave larger pieces of the same object.
  static Box extended(const Box& box, const Box& piece, std::span<const Box> seen);
  // Whatever lies beyond a side of `limit` is drawn out to that side of `past`.
  static Box stretched(const Box& box, const Box& limit, const Box& past);
  // Makes `box` the detection's geometry.
  static void assign(const Box& box, const Box& /*image*/, Detection& detection) { detection.box = box; }
};

struct OrientedShapes {
  using Shape = ConvexPolygon;

  static Shape of(const Detection& detection) { return ConvexPolygon(*detection.rotated); }
  static Box bounds(const Shape& shape) { return shape.bounds(); }
  static double shared(const Shape& a, const Shape& b) { return a.clipped_to(b).area(); }
  static Shape extended(const Shape& shape, const Shape& piece, std::span<const Box> seen);
  static Shape stretched(const Shape& shape, const Box& limit, const Box& past);
  static void assign(const Shape& shape, const Box& image, Detection& detection);
};

}  // namespace yolamp::tasks
