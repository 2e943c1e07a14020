#pragma once

#include <string_view>

#include "data/images/image.h"

namespace yolamp {

// As stored, without turning it, at 1/`reduction` (1, 2, 4 or 8) of its size. Throws std::runtime_error with the cause.
Image decode_jpeg(std::string_view bytes, int reduction);

}  // namespace yolamp
