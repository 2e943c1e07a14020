#include "trainer/tasks/merged_shapes.h"

#include <algorithm>

#include "data/rotated_box.h"

namespace yolamp::tasks {

Box UprightShapes::extended(const Box& box, const Box& piece, std::span<const Box> /*seen*/) {
  return {std::min(box.x1, piece.x1), std::min(box.y1, piece.y1), std::max(box.x2, piece.x2),
          std::max(box.y2, piece.y2)};
}

Box UprightShapes::stretched(const Box& box, const Box& limit, const Box& past) {
  return {box.x1 < limit.x1 ? past.x1 : box.x1, box.y1 < limit.y1 ? past.y1 : box.y1,
          box.x2 > limit.x2 ? past.x2 : box.x2, box.y2 > limit.y2 ? past.y2 : box.y2};
}

// The rectangle around a small piece may point any way, and so reach beside the object. A piece's corner therefore
// counts only where no larger piece's window has looked.
ConvexPolygon OrientedShapes::extended(const Shape& shape, const Shape& piece, std::span<const Box> seen) {
  std::vector<Shape::Vertex> points = shape.vertices();
  std::ranges::copy_if(piece.vertices(), std::back_inserter(points), [&](const Shape::Vertex& corner) {
    return std::ranges::none_of(seen, [&](const Box& window) {
      return corner.x >= window.x1 && corner.x <= window.x2 && corner.y >= window.y1 && corner.y <= window.y2;
    });
  });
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
