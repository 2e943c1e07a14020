#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace yolamp {

// Where a library that is opened on first use is looked for: YOLAMP_LIBRARY_PATH, the package's lib/, the loader's path
// (an empty entry), $CONDA_PREFIX/lib, and then `last`, which is separated by colons.
std::vector<std::filesystem::path> library_search_path(std::string_view last = {});

}  // namespace yolamp
