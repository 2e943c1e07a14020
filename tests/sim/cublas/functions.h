#pragma once

#include <string>

namespace yolamp::sim::cublas {

// Our stand-in for the cuBLAS function of that name. A violation if there is none.
void* find_function(const std::string& name);

}  // namespace yolamp::sim::cublas
