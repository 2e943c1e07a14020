#pragma once

#include <optional>
#include <vector>

#include "common/boxes.h"
#include "data/sampling/homography.h"
#include "data/sampling/warped_geometry.h"

namespace yolamp::data {

// A labelled object on a canvas or in a frame.
struct PlacedObject {
  Box box;
  int class_id = 0;
  std::optional<WarpedGeometry> geometry;  // if it has polygons; `box` is then tight around what is visible of them
  std::vector<Keypoint> keypoints;         // for pose; those that a cut has left out are no longer labelled
  bool mirrored = false;                   // so its left and right keypoints are yet to be swapped
  int layer = 0;                           // of its sample
  bool pasted = false;

  // The share of its box that a cut must leave for it to stay labelled. What is left of a plain box may hold none of
  // its object, but what is left of a polygon surely does.
  double least_share() const { return geometry ? 0.01 : 0.1; }
  // The object once it is mapped and then cut to `bounds`. Empty if its box is left with no area.
  std::optional<PlacedObject> warped(const Homography& map, const Box& bounds) const;
  // Mixup blends its layers, so neither hides the other's objects.
  bool is_pasted_over(const PlacedObject& other) const { return pasted && !other.pasted && layer == other.layer; }
};

// Maps the keypoints. Those that then lie outside `bounds` are no longer labelled.
void warp_keypoints(const Homography& map, const Box& bounds, std::vector<Keypoint>& keypoints);

// The bounding box of the four mapped corners. Empty if a perspective sends one of them beyond the horizon.
std::optional<Box> map_box(const Homography& map, const Box& box);

// The share of `box` that `cover` hides.
inline float covered_share(const Box& box, const Box& cover) {
  const float shared = intersection(box, cover);
  return shared > 0 ? shared / box.area() : 0;
}

}  // namespace yolamp::data
