#include "trainer/inference/patterns.h"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "common/folders.h"
#include "data/readers/paths.h"

namespace yolamp::inference {
namespace fs = std::filesystem;
namespace {

// `place` has matched so far, and `parts` are what is left of the pattern.
void add_matches(const fs::path& place, std::span<const fs::path> parts, std::vector<fs::path>& matches) {
  if (parts.empty()) {
    matches.push_back(place);
    return;
  }
  const fs::path& part = parts.front();
  if (is_present(place / part)) {
    add_matches(place / part, parts.subspan(1), matches);
    return;
  }
  if (!is_pattern(part.native())) return;
  const bool any_depth = part == "**";
  if (any_depth && parts.size() > 1) add_matches(place, parts.subspan(1), matches);
  for (const fs::path& entry : data::entries_of(place.empty() ? "." : place)) {
    const fs::path path = place / entry.filename();
    if (fnmatch(part.c_str(), entry.filename().c_str(), FNM_NOESCAPE) != 0) continue;
    if (!any_depth || parts.size() == 1) add_matches(path, parts.subspan(1), matches);
    std::error_code ignored;
    if (any_depth && is_folder(path) && !fs::is_symlink(path, ignored)) add_matches(path, parts, matches);
  }
}

}  // namespace

bool is_pattern(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

std::vector<fs::path> matches_of(const fs::path& pattern) {
  std::vector<fs::path> matches;
  add_matches({}, std::vector<fs::path>(pattern.begin(), pattern.end()), matches);
  std::ranges::sort(matches, {}, &fs::path::native);
  matches.erase(std::ranges::unique(matches).begin(), matches.end());
  return matches;
}

}  // namespace yolamp::inference
