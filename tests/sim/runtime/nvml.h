#pragma once

#include <string_view>

namespace yolamp::sim::nvml {

// Our stand-in for the NVML function of that name. A violation if there is none.
void* find_function(std::string_view name);

}  // namespace yolamp::sim::nvml
