#pragma once

#include <filesystem>
#include <string>

namespace yolamp::run {

// The data set of the run that has `weights` in its weights/, whether yolamp or Ultralytics made that run. Empty if
// there is no such run, or its record cannot be read.
std::string data_of_run(const std::filesystem::path& weights);

}  // namespace yolamp::run
