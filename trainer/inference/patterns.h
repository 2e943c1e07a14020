#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace yolamp::inference {

// Whether the text has *, ? or [.
bool is_pattern(std::string_view text);

// The sorted paths that match a shell's pattern, in which ** stands for any number of folders. Wildcards match nothing
// that is hidden, and ** follows no link. A part that is the very name of a file or folder, such as "clips [old]",
// means only that one.
std::vector<std::filesystem::path> matches_of(const std::filesystem::path& pattern);

}  // namespace yolamp::inference
