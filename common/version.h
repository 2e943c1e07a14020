#pragma once

#include <string_view>

namespace yolamp {

std::string_view version();

}  // namespace yolamp
