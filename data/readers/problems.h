#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace yolamp {

// A fault in a data set that stops a run.
struct Problem {
  std::string text;  // the place, the cause and the way out
};

Problem problem_at(const std::filesystem::path& file, int line, std::string_view message);

constexpr size_t kMostListedProblems = 200;

// Makes the text only of a problem that will be listed, since one file may have millions.
template <class Text>
void add_problem(std::vector<Problem>& problems, const Text& text) {
  problems.push_back(problems.size() < kMostListedProblems ? Problem{text()} : Problem{});
}

// Something odd but harmless, reported once with a count and its first place.
struct Tally {
  std::string_view what;
  int64_t count = 0;
  std::string first;

  void add(int times, const std::string& place);
  void report(std::string_view split, std::vector<std::string>& warnings) const;
};

// Throws one data error that lists the problems and ends with `hint`, if there are any.
void fail_on(std::span<const Problem> problems, std::string_view hint = {});

}  // namespace yolamp
