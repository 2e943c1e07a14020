#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/boxes.h"
#include "data/geometry.h"

// The shapes that labelling tools draw. Angles are in degrees, clockwise on the screen.
namespace yolamp::data {

// How far a box may reach outside its image, as a fraction of that side. Up to this it is clipped; beyond, it is an
// error.
constexpr double kOvershoot = 0.1;

// One object's shape, and the upright box around it.
struct Outline {
  Box box;
  Geometry geometry;
  bool may_overshoot = false;  // a rotated or round shape at the image's edge rightly reaches far outside it
  bool turnable = false;       // a box of a tool that can turn it, so that an upright one is an oriented box too

  void scale(float x, float y);
};

// Whether the box is too far outside its image to have been made for it.
bool overshoots(const Box& box, bool may_overshoot, float width, float height);
// Whether the image's edge cuts off over a tenth of the box.
bool is_clipped_hard(const Box& box, float width, float height);

// `points` must not be empty.
Box bounds_of(std::span<const Point> points);
Outline polygon_outline(std::vector<Point> points);
Outline corners_outline(std::vector<Point> corners);
Outline rotated_outline(const Box& box, double degrees, Point pivot);
// Rotates the box about its centre.
Outline rotated_outline(const Box& box, double degrees);
// Marks a box as one that its tool can turn.
Outline turnable(Outline outline);
Outline mask_outline(RunLengthMask mask);
Outline ellipse_outline(Point centre, double radius_x, double radius_y, double degrees);

}  // namespace yolamp::data
