#include "trainer/tasks/merged_shapes.h"

#include <algorithm>

#include "data/rotated_box.h"

namespace yolamp::tasks {

Box UprightShapes::enclosing(const Box& a, const Box& b) {
  return {std::min(a.x1, b.x1), std::min(a.y1, b.y1), std::max(a.x2, b.x2), std::max(a.y2, b.y2)};
}

Box UprightShapes::stretched(const Box& box, const Box& limit, const Box& past) {
  return {box.x1 < limit.x1 ? past.x1 : box.x1, box.y1 < limit.y1 ? past.y1 : box.y1,
          box.x2 > limit.x2 ? past.x2 : box.x2, box.y2 > limit.y2 ? past.y2 : box.y2};
}

ConvexPolygon OrientedShapes::enclosing(const Shape& a, const Shape& b) {
  std::vector<Shape::Vertex> points = a.vertices();
  points.insert(points.end(), b.vertices().begin(), b.vertices().end());
  return Shape::around(std::move(points));
}

ConvexPolygon OrientedShapes::stretched(const Shape& shape, const Box& limit, const Box& past) {
  std::vector<Shape::Vertex> points = shape.vertices();
  for (const auto& [x, y] : shape.vertices()) {
    points.push_back({x < limit.x1   ? past.x1
                      : x > limit.x2 ? past.x2
                                     : x,
                      y < limit.y1   ? past.y1
                      : y > limit.y2 ? past.y2
                                     : y});
  }
  return Shape::around(std::move(points));
}

void OrientedShapes::assign(const Shape& shape, const Box& image, Detection& detection) {
  std::vector<Point> points;
  for (const auto& [x, y] : shape.vertices()) points.push_back({static_cast<float>(x), static_cast<float>(y)});
  detection.rotated = data::enclosing_rectangle(points);
  detection.box = of(detection).bounds().clipped_to(image);
}

}  // namespace yolamp::tasks
