#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace yolamp {

// A fault in a data set that stops a run.
struct Problem {
  std::string text;  // the place, the cause and the way out
};

Problem problem_at(const std::filesystem::path& file, int line, std::string_view message);

// Throws one data error that lists the problems and ends with `hint`, if there are any.
void fail_on(std::span<const Problem> problems, std::string_view hint = {});

}  // namespace yolamp
