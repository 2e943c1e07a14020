#pragma once

#include <algorithm>

namespace yolamp::models {

// Maps a range of floats onto the 256 levels of a uint8.
struct Quantizer {
  static constexpr float kTopLevel = 255;

  float scale = 1;
  float zero_point = 0;  // the level that stands for 0

  // What QuantizeLinear and then DequantizeLinear make of `x`.
  float round(float x) const {
    // Adding this leaves no bits for a fraction, so the sum is rounded to the nearest even integer.
    constexpr float kRounder = 0x1.8p23F;
    const float level = std::min(std::max(x / scale, -zero_point), kTopLevel - zero_point);
    return ((level + kRounder) - kRounder) * scale;
  }

  bool operator==(const Quantizer&) const = default;
};

}  // namespace yolamp::models
