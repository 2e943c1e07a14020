#pragma once

#include <span>

namespace yolamp {

// Both run at the speed of memory.
bool all_finite(std::span<const float> values);
bool all_zero(std::span<const float> values);

}  // namespace yolamp
