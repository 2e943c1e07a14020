#pragma once

#include "common/text.h"

namespace yolamp {

// For a message: "a, b, c", or "a, b, c, d, e, f and 9 more".
inline std::string first_few(std::span<const std::string> items) {
  constexpr size_t kShown = 6;
  if (items.size() <= kShown) return join(items);
  return join(items.first(kShown)) + " and " + std::to_string(items.size() - kShown) + " more";
}

}  // namespace yolamp
