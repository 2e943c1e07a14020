#include "data/readers/formats/tracks.h"

#include <cmath>
#include <numbers>

namespace yolamp::data {
namespace {

Point point_between(Point from, Point to, float share) {
  return {std::lerp(from.x, to.x, share), std::lerp(from.y, to.y, share)};
}

// The corners of a drawn box go round from its own top left.
RotatedBox drawn_rectangle(const Outline& outline) {
  const Box& box = outline.box;
  const Point centre = point_between({box.x1, box.y1}, {box.x2, box.y2}, 0.5F);
  if (!outline.geometry.rotated) return {centre, box.width(), box.height()};
  const std::vector<Point>& corners = outline.geometry.polygons.front();
  const Point top{corners[1].x - corners[0].x, corners[1].y - corners[0].y};
  return {centre, std::hypot(top.x, top.y), std::hypot(corners[3].x - corners[0].x, corners[3].y - corners[0].y),
          std::atan2(top.y, top.x)};
}

// A box turns the shorter way.
Outline rectangle_between(const RotatedBox& from, const RotatedBox& to, float share) {
  const Point centre = point_between(from.centre, to.centre, share);
  const double radians = from.angle + share * std::remainder(to.angle - from.angle, 2 * std::numbers::pi);
  return turnable(rotated_outline(Box::from_centre(centre.x, centre.y, std::lerp(from.width, to.width, share),
                                                   std::lerp(from.height, to.height, share)),
                                  radians * 180 / std::numbers::pi));
}

}  // namespace

size_t points_in(const Geometry& geometry) {
  size_t points = geometry.keypoints.size();
  for (const std::vector<Point>& polygon : geometry.polygons) points += polygon.size();
  return points;
}

Region region_between(const Region& from, const Outline& to, float share, TaskKind task) {
  const Outline& first = from.outline;
  const Point low = point_between({first.box.x1, first.box.y1}, {to.box.x1, to.box.y1}, share);
  const Point high = point_between({first.box.x2, first.box.y2}, {to.box.x2, to.box.y2}, share);
  Region region{.kind = Region::Kind::box,
                .outline = {.box = {low.x, low.y, high.x, high.y}, .may_overshoot = first.may_overshoot},
                .label = from.label,
                .place = from.place};
  if (task == TaskKind::detect) return region;
  region.kind = from.kind;
  region.group = from.group;
  if (first.turnable && to.turnable) {
    region.outline = rectangle_between(drawn_rectangle(first), drawn_rectangle(to), share);
    return region;
  }
  if (!first.geometry.mask.runs.empty() || first.geometry.polygons.size() != to.geometry.polygons.size() ||
      first.geometry.keypoints.size() != to.geometry.keypoints.size() ||
      points_in(first.geometry) != points_in(to.geometry)) {
    return {.place = from.place,
            .fault =
                "the frames after this keyframe have no shape, and the next keyframe's points do not pair with "
                "its own. Export as 'CVAT for images'."};
  }
  Geometry& geometry = region.outline.geometry = first.geometry;
  for (size_t i = 0; i < geometry.keypoints.size(); ++i)
    geometry.keypoints[i].at = point_between(geometry.keypoints[i].at, to.geometry.keypoints[i].at, share);
  // A drawn shape has at most one polygon.
  for (std::vector<Point>& polygon : geometry.polygons) {
    for (size_t i = 0; i < polygon.size(); ++i)
      polygon[i] = point_between(polygon[i], to.geometry.polygons.front()[i], share);
    region.outline.box = bounds_of(polygon);
  }
  return region;
}

}  // namespace yolamp::data
