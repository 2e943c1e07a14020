#include "trainer/tasks/convex_polygon.h"

#include <algorithm>
#include <cmath>

namespace yolamp::tasks {
namespace {

using Vertex = ConvexPolygon::Vertex;

// Twice the triangle's area. It is positive if `point` lies to the right of the line, as seen on the screen.
double side_of(Vertex from, Vertex to, Vertex point) {
  return (to.x - from.x) * (point.y - from.y) - (to.y - from.y) * (point.x - from.x);
}

}  // namespace

ConvexPolygon::ConvexPolygon(const RotatedBox& box) {
  const double cos = std::cos(double{box.angle}) / 2;
  const double sin = std::sin(double{box.angle}) / 2;
  const auto corner = [&](double along, double across) {
    return Vertex{box.centre.x + along * cos - across * sin, box.centre.y + along * sin + across * cos};
  };
  vertices_ = {corner(-box.width, -box.height), corner(box.width, -box.height), corner(box.width, box.height),
               corner(-box.width, box.height)};
}

// Andrew's monotone chain: the upper half from left to right, and then the lower half back.
ConvexPolygon ConvexPolygon::around(std::vector<Vertex> points) {
  std::ranges::sort(points);
  ConvexPolygon hull;
  std::vector<Vertex>& chain = hull.vertices_;
  for (int half = 0; half < 2 && !points.empty(); ++half) {
    const size_t first = chain.size();
    for (const Vertex& point : points) {
      while (chain.size() >= first + 2 && side_of(chain[chain.size() - 2], chain.back(), point) <= 0) chain.pop_back();
      chain.push_back(point);
    }
    chain.pop_back();
    std::ranges::reverse(points);
  }
  return hull;
}

double ConvexPolygon::area() const {
  double twice = 0;
  for (size_t i = 2; i < vertices_.size(); ++i) twice += side_of(vertices_[0], vertices_[i - 1], vertices_[i]);
  return twice / 2;
}

Box ConvexPolygon::bounds() const {
  if (vertices_.empty()) return {};
  const auto [left, right] = std::ranges::minmax(vertices_, {}, &Vertex::x);
  const auto [top, bottom] = std::ranges::minmax(vertices_, {}, &Vertex::y);
  return {static_cast<float>(left.x), static_cast<float>(top.y), static_cast<float>(right.x),
          static_cast<float>(bottom.y)};
}

// One step of Sutherland and Hodgman's clipping.
void ConvexPolygon::keep_right_of(Vertex from, Vertex to) {
  if (vertices_.empty()) return;
  std::vector<Vertex> kept;
  kept.reserve(vertices_.size() + 1);
  Vertex previous = vertices_.back();
  for (const Vertex& vertex : vertices_) {
    const double before = side_of(from, to, previous);
    const double after = side_of(from, to, vertex);
    if ((before < 0) != (after < 0)) {
      const double share = before / (before - after);
      kept.push_back({std::lerp(previous.x, vertex.x, share), std::lerp(previous.y, vertex.y, share)});
    }
    if (after >= 0) kept.push_back(vertex);
    previous = vertex;
  }
  vertices_ = std::move(kept);
}

ConvexPolygon ConvexPolygon::clipped_to(const ConvexPolygon& other) const {
  if (other.area() <= 0) return {};
  ConvexPolygon rest = *this;
  Vertex previous = other.vertices_.back();
  for (const Vertex& vertex : other.vertices_) {
    // An earlier clipping may have left two vertices so close that only rounding gives their edge a direction.
    constexpr double kShortestEdge = 1e-7;
    if (std::abs(vertex.x - previous.x) + std::abs(vertex.y - previous.y) > kShortestEdge)
      rest.keep_right_of(previous, vertex);
    previous = vertex;
  }
  return rest;
}

ConvexPolygon ConvexPolygon::clipped_to(const Box& box) const {
  ConvexPolygon frame;
  frame.vertices_ = {{box.x1, box.y1}, {box.x2, box.y1}, {box.x2, box.y2}, {box.x1, box.y2}};
  return clipped_to(frame);
}

}  // namespace yolamp::tasks
