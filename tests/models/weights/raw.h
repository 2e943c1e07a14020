#pragma once

#include <string>
#include <vector>

namespace yolamp::testing {

template <class T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace yolamp::testing
