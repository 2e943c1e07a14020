#include "data/readers/problems.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"

namespace yolamp {

Problem problem_at(const std::filesystem::path& file, int line, std::string_view message) {
  return {fmt::format("{}:{}: {}", file.string(), line, message)};
}

void fail_on(std::span<const Problem> problems, std::string_view hint) {
  constexpr size_t kMostListed = 200;
  if (problems.empty()) return;
  std::vector<std::string> lines;
  if (problems.size() > 1)
    lines.push_back(fmt::format("The data set has {} problems:", with_commas(std::ssize(problems))));
  for (const Problem& problem : problems.first(std::min(problems.size(), kMostListed))) lines.push_back(problem.text);
  if (problems.size() > kMostListed) lines.push_back(fmt::format("... and {} more.", problems.size() - kMostListed));
  if (!hint.empty()) lines.emplace_back(hint);
  throw Error(ErrorKind::data, join(lines, "\n"));
}

}  // namespace yolamp
