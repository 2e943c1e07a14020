#include "data/sampling/placed_object.h"

#include <algorithm>
#include <limits>

namespace yolamp::data {

std::optional<PlacedObject> PlacedObject::warped(const Homography& map, const Box& bounds) const {
  PlacedObject result = *this;
  if (result.geometry) {
    result.geometry->warp(map);
    result.geometry->clip(bounds);
  }
  const std::optional<Box> mapped = result.geometry ? result.geometry->bounds() : map_box(map, box);
  if (!mapped) return std::nullopt;
  result.box = mapped->clipped_to(bounds);
  warp_keypoints(map, bounds, result.keypoints);
  result.mirrored = mirrored != (map.determinant() < 0);
  if (result.box.area() > 0) return result;
  return std::nullopt;
}

void warp_keypoints(const Homography& map, const Box& bounds, std::vector<Keypoint>& keypoints) {
  constexpr double kRounding = 1e-3;  // must not push a keypoint on the image's edge over it
  for (Keypoint& keypoint : keypoints) {
    const auto [x, y, in_front] = map(keypoint.at.x, keypoint.at.y);
    const bool inside = in_front && x > bounds.x1 - kRounding && x < bounds.x2 + kRounding &&
                        y > bounds.y1 - kRounding && y < bounds.y2 + kRounding;
    keypoint = inside ? Keypoint{{static_cast<float>(x), static_cast<float>(y)}, keypoint.visibility}
                      : Keypoint{.visibility = 0};
  }
}

std::optional<Box> map_box(const Homography& map, const Box& box) {
  constexpr float kFar = std::numeric_limits<float>::max();
  Box bounds{kFar, kFar, -kFar, -kFar};
  for (const auto& corner : {map(box.x1, box.y1), map(box.x2, box.y1), map(box.x1, box.y2), map(box.x2, box.y2)}) {
    if (!corner.in_front) return std::nullopt;
    const auto x = static_cast<float>(corner.x);
    const auto y = static_cast<float>(corner.y);
    bounds = {std::min(bounds.x1, x), std::min(bounds.y1, y), std::max(bounds.x2, x), std::max(bounds.y2, y)};
  }
  return bounds;
}

}  // namespace yolamp::data
