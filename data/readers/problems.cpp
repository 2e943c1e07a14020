#include "data/readers/problems.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"

namespace yolamp {

Problem problem_at(const std::filesystem::path& file, int line, std::string_view message) {
  return {fmt::format("{}:{}: {}", file.string(), line, message)};
}

void Tally::add(int times, const std::string& place) {
  if (count == 0 && times > 0) first = place;
  count += times;
}

void Tally::report(std::string_view split, std::vector<std::string>& warnings) const {
  if (count > 0) warnings.push_back(fmt::format("{}: {}: {} (first: {}).", split, what, with_commas(count), first));
}

void fail_on(std::span<const Problem> problems, std::string_view hint) {
  if (problems.empty()) return;
  std::vector<std::string> lines;
  if (problems.size() > 1)
    lines.push_back(fmt::format("The data set has {} problems:", with_commas(std::ssize(problems))));
  for (const Problem& problem : problems.first(std::min(problems.size(), kMostListedProblems)))
    lines.push_back(problem.text);
  if (problems.size() > kMostListedProblems)
    lines.push_back(fmt::format("... and {} more.", problems.size() - kMostListedProblems));
  if (!hint.empty()) lines.emplace_back(hint);
  throw Error(ErrorKind::data, join(lines, "\n"));
}

}  // namespace yolamp
