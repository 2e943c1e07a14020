#include "data/geometry.h"

#include <bit>

#include "common/random.h"

namespace yolamp::data {

uint64_t hash_of(const Geometry& geometry) {
  auto hash = std::bit_cast<uint64_t>(geometry.area);
  const auto mix = [&](uint64_t value) { hash = Random{hash, value}.next(); };
  for (const std::vector<Point>& polygon : geometry.polygons) {
    mix(polygon.size());
    for (const Point point : polygon) mix(std::bit_cast<uint64_t>(point));
  }
  for (const auto& [at, visibility] : geometry.keypoints) {
    mix(std::bit_cast<uint64_t>(at));
    mix(visibility);
  }
  for (const uint32_t run : geometry.mask.runs) mix(run);
  return hash;
}

}  // namespace yolamp::data
