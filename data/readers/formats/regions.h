#pragma once

#include <string>
#include <vector>

#include "common/task.h"
#include "data/readers/formats/outline.h"

namespace yolamp::data {

// A shape of a tool in which one object may be a group of several.
struct Region {
  enum class Kind { box, polygon, points, other };

  Kind kind = Kind::other;
  Outline outline;
  std::string label;
  std::string group;  // empty if it is in none
  bool crowd = false;
  int place = 0;      // in its file
  std::string fault;  // why it cannot be used, or empty

  bool has_box() const { return kind == Kind::box || kind == Kind::polygon; }
};

// Joins each group's polygons with its shapes of the same label, and makes its points the keypoints of its first
// object. For pose, a point in no group belongs to the one object that it lies in, and a list of points that lies in
// none is an object of its own.
std::vector<Region> merge_groups(std::vector<Region> regions, TaskKind task);

}  // namespace yolamp::data
