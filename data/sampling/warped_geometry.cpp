#include "data/sampling/warped_geometry.h"

#include <algorithm>
#include <cmath>

#include "data/mask_outline.h"
#include "data/readers/formats/outline.h"
#include "data/rotated_box.h"

namespace yolamp::data {
namespace {

Point between(Point from, Point to, double share) {
  return {static_cast<float>(std::lerp(double{from.x}, double{to.x}, share)),
          static_cast<float>(std::lerp(double{from.y}, double{to.y}, share))};
}

bool encloses(std::span<const std::vector<Point>> polygons, Point point) {
  bool inside = false;
  for (const std::vector<Point>& polygon : polygons) {
    for (size_t i = 0; i < polygon.size(); ++i) {
      const Point from = polygon[i == 0 ? polygon.size() - 1 : i - 1];
      const Point to = polygon[i];
      if ((from.y <= point.y) != (to.y <= point.y) && crossing_at(from, to, point.y) > point.x) inside = !inside;
    }
  }
  return inside;
}

}  // namespace

WarpedGeometry::WarpedGeometry(const Geometry& geometry, const Box& shown) : geometry_(&geometry), shown_(shown) {
  clip(shown);
}

// A point maps to (X / D, Y / D), and X, Y and D are linear in it. So x1 D <= X <= x2 D is two half-planes, which
// together also demand D >= 0.
void WarpedGeometry::clip(const Box& bounds) {
  const auto limit = [&](size_t row, double side, double sign) {
    const auto term = [&](size_t column) { return sign * (map_.m[3 * row + column] - side * map_.m[6 + column]); };
    return HalfPlane{term(0), term(1), term(2)};
  };
  limits_.insert(limits_.end(),
                 {limit(0, bounds.x1, 1), limit(0, bounds.x2, -1), limit(1, bounds.y1, 1), limit(1, bounds.y2, -1)});
}

// The Sutherland-Hodgman algorithm.
std::vector<Point> WarpedGeometry::visible_part(std::vector<Point> polygon) const {
  std::vector<Point> kept;
  for (const HalfPlane& limit : limits_) {
    kept.clear();
    for (size_t i = 0; i < polygon.size(); ++i) {
      const Point from = polygon[i == 0 ? polygon.size() - 1 : i - 1];
      const double before = limit.at(from);
      const double after = limit.at(polygon[i]);
      if ((before < 0) != (after < 0)) kept.push_back(between(from, polygon[i], before / (before - after)));
      if (after >= 0) kept.push_back(polygon[i]);
    }
    polygon.swap(kept);
  }
  return polygon;
}

void WarpedGeometry::add_visible_ends(Point from, Point to, std::vector<Point>& points) const {
  double first = 0;
  double last = 1;
  for (const HalfPlane& limit : limits_) {
    const double before = limit.at(from);
    const double after = limit.at(to);
    if (before < 0 && after < 0) return;
    if (before < 0) first = std::max(first, before / (before - after));
    if (after < 0) last = std::min(last, before / (before - after));
  }
  if (first <= last) points.insert(points.end(), {between(from, to, first), between(from, to, last)});
}

Point WarpedGeometry::mapped(Point point) const {
  const Homography::Point result = map_(point.x, point.y);
  return {static_cast<float>(result.x), static_cast<float>(result.y)};
}

// A run-length mask's outlines include its holes. Polygons that were drawn by hand may overlap instead.
std::vector<std::span<const std::vector<Point>>> WarpedGeometry::groups() const {
  if (!geometry_->mask.runs.empty()) return {geometry_->polygons};
  std::vector<std::span<const std::vector<Point>>> each;
  each.reserve(geometry_->polygons.size());
  for (const std::vector<Point>& polygon : geometry_->polygons) each.emplace_back(&polygon, 1);
  return each;
}

// Each corner of the visible part lies on an edge of a polygon, or is a corner of the visible region inside one.
std::vector<Point> WarpedGeometry::visible_corners() const {
  const std::vector<Point> region =
      visible_part({{shown_.x1, shown_.y1}, {shown_.x2, shown_.y1}, {shown_.x2, shown_.y2}, {shown_.x1, shown_.y2}});
  if (region.empty()) return {};
  std::vector<Point> corners;
  for (const std::vector<Point>& polygon : geometry_->polygons) {
    for (size_t i = 0; i < polygon.size(); ++i)
      add_visible_ends(polygon[i], polygon[(i + 1) % polygon.size()], corners);
  }
  for (const auto group : groups())
    std::ranges::copy_if(region, std::back_inserter(corners), [&](Point corner) { return encloses(group, corner); });
  for (Point& corner : corners) corner = mapped(corner);
  return corners;
}

std::optional<Box> WarpedGeometry::bounds() const {
  const std::vector<Point> corners = visible_corners();
  if (corners.empty()) return std::nullopt;
  return bounds_of(corners);
}

RotatedBox WarpedGeometry::oriented_bounds() const {
  const std::vector<Point> visible = visible_corners();
  std::vector<Point> whole;
  bool in_front = true;
  for (const std::vector<Point>& polygon : geometry_->polygons) {
    for (const Point point : polygon) {
      in_front = in_front && map_(point.x, point.y).in_front;
      whole.push_back(mapped(point));
    }
  }
  return rectangle_along(enclosing_rectangle(in_front ? whole : visible).angle, visible);
}

double WarpedGeometry::source_area() const {
  double total = 0;
  for (const auto group : groups()) {
    double area = 0;
    for (const std::vector<Point>& polygon : group) area += signed_area(visible_part(polygon));
    total += std::abs(area);
  }
  return total;
}

std::vector<PixelRun> WarpedGeometry::pixels(Size size) const {
  std::vector<PixelRun> runs;
  for (const auto group : groups()) {
    std::vector<std::vector<Point>> parts;
    for (const std::vector<Point>& polygon : group) {
      for (Point& point : parts.emplace_back(visible_part(polygon))) point = mapped(point);
    }
    scan_polygons(parts, size, runs);
  }
  return runs;
}

bool outlines(const Geometry& geometry, const Box& box, const Box& image) {
  std::vector<Point> points;
  for (const std::vector<Point>& polygon : geometry.polygons)
    points.insert(points.end(), polygon.begin(), polygon.end());
  const auto is_finite = [](Point point) { return std::isfinite(point.x) && std::isfinite(point.y); };
  return !points.empty() && std::ranges::all_of(points, is_finite) &&
         iou(bounds_of(points).clipped_to(image), box) > 0.5F;
}

}  // namespace yolamp::data
