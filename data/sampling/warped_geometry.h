#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/boxes.h"
#include "data/geometry.h"
#include "data/sampling/homography.h"
#include "data/sampling/scanlines.h"

namespace yolamp::data {

// A label's geometry as a sample shows it: moved by a homography, and cut by the edges of tiles and frames. The points
// themselves are neither copied nor cut, so any number of steps lose nothing, and a rotated box keeps its corners.
class WarpedGeometry {
 public:
  // Only the part within `shown` is visible, in the geometry's own units. `geometry` must outlive this.
  WarpedGeometry(const Geometry& geometry, const Box& shown);

  void warp(const Homography& map) { map_ = map * map_; }
  // Hides what now lies outside `bounds`, or beyond the horizon of a perspective.
  void clip(const Box& bounds);

  // The tight box around the visible part of the polygons. Empty if there is none.
  std::optional<Box> bounds() const;
  // The rectangle around that part, which must exist. It has the direction of the whole polygons' smallest rectangle,
  // so a cut shortens an oriented box and does not turn it.
  RotatedBox oriented_bounds() const;
  // The area of that part, in the geometry's own units.
  double source_area() const;
  // The pixels whose centres it covers. The runs of different polygons may overlap.
  std::vector<PixelRun> pixels(Size size) const;

 private:
  // The points where a x + b y + c is not negative, in the geometry's own units.
  struct HalfPlane {
    double a, b, c;

    double at(Point point) const { return a * point.x + b * point.y + c; }
  };

  // The polygons, in groups that are each filled by the even-odd rule. The object is the union of the groups.
  std::vector<std::span<const std::vector<Point>>> groups() const;
  // The corners of the visible part, once mapped.
  std::vector<Point> visible_corners() const;
  // A polygon that is cut into pieces keeps edges of no width between them, so its points may reach beyond bounds().
  std::vector<Point> visible_part(std::vector<Point> polygon) const;
  // Appends the two ends of the edge's visible part, if it has one.
  void add_visible_ends(Point from, Point to, std::vector<Point>& points) const;
  Point mapped(Point point) const;

  const Geometry* geometry_;
  Box shown_;
  Homography map_;
  std::vector<HalfPlane> limits_;
};

// Whether the polygons are the outline of the object in `box`. Some files have polygons of only a part of it, or in
// other units, and those must not replace the box.
bool outlines(const Geometry& geometry, const Box& box, const Box& image);

}  // namespace yolamp::data
