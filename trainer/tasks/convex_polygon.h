#pragma once

#include <vector>

#include "common/boxes.h"

namespace yolamp::tasks {

// An oriented box, or what is left of one after clipping. It computes in double, so that overlaps are exact to a
// float's precision however far from the origin they lie.
class ConvexPolygon {
 public:
  struct Vertex {
    double x = 0, y = 0;

    auto operator<=>(const Vertex&) const = default;
  };

  ConvexPolygon() = default;
  explicit ConvexPolygon(const RotatedBox& box);
  // The convex hull.
  static ConvexPolygon around(std::vector<Vertex> points);

  const std::vector<Vertex>& vertices() const { return vertices_; }  // clockwise on the screen
  double area() const;
  Box bounds() const;
  ConvexPolygon clipped_to(const ConvexPolygon& other) const;
  ConvexPolygon clipped_to(const Box& box) const;
  bool operator==(const ConvexPolygon&) const = default;

 private:
  void keep_right_of(Vertex from, Vertex to);

  std::vector<Vertex> vertices_;
};

}  // namespace yolamp::tasks
