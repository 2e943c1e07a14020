#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

namespace yolamp {

struct Point {
  float x = 0, y = 0;

  bool operator==(const Point&) const = default;
};

// A rectangle that is turned about its centre. Since y points down, a positive angle turns it clockwise.
struct RotatedBox {
  Point centre;
  float width = 0, height = 0;
  float angle = 0;  // in radians

  // In the order of Ultralytics' label files.
  std::array<Point, 4> corners() const {
    const float cos = std::cos(angle) / 2;
    const float sin = std::sin(angle) / 2;
    const auto corner = [&](float along, float across) {
      return Point{centre.x + along * cos - across * sin, centre.y + along * sin + across * cos};
    };
    return {corner(width, height), corner(width, -height), corner(-width, -height), corner(-width, height)};
  }
  bool operator==(const RotatedBox&) const = default;
};

// A mask as COCO stores it: the lengths of runs of background and object in turn, going down one column after another.
struct RunLengthMask {
  int width = 0, height = 0;
  std::vector<uint32_t> runs;  // empty if there is no mask

  bool operator==(const RunLengthMask&) const = default;
};

struct PredictedKeypoint {
  Point at;
  float confidence = 1;  // that it is visible

  bool operator==(const PredictedKeypoint&) const = default;
};

}  // namespace yolamp
