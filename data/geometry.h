#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "common/geometry.h"

namespace yolamp::data {

struct Keypoint {
  Point at;
  int visibility = 2;  // as in COCO: 0 is not labelled, 1 is hidden, and 2 is visible

  bool operator==(const Keypoint&) const = default;
};

// What a label says about an object besides its box. It is in the same units as the box, but is not clipped.
struct Geometry {
  std::vector<std::vector<Point>> polygons;
  bool rotated = false;  // the one polygon is the four corners of a rotated box
  std::vector<Keypoint> keypoints;
  std::vector<std::string> keypoint_names;  // one for each keypoint, or none if they are known by their position
  RunLengthMask mask;                       // if the label is one; `polygons` are then its outlines, holes included
  double area = 0;                          // as a COCO JSON states it, which OKS is scaled by; otherwise 0
};

// Covers all but the names of the keypoints. Runs store it, so it must stay the same.
uint64_t hash_of(const Geometry& geometry);

// Adds the geometry of the object at `index`, which is the last so far. The list stays empty while the objects are
// plain boxes, so that those cost nothing, and then has an entry for each.
template <class List>
void append_geometry(List& list, size_t index, Geometry geometry) {
  if (list.empty() && geometry.polygons.empty() && geometry.keypoints.empty() && geometry.mask.runs.empty() &&
      geometry.area == 0)
    return;
  list.resize(index);
  list.push_back(std::move(geometry));
}

}  // namespace yolamp::data
