#pragma once

#include <string>

namespace yolamp::sim::nccl {

// Our stand-in for the NCCL function of that name. A violation if there is none.
void* find_function(const std::string& name);

}  // namespace yolamp::sim::nccl
