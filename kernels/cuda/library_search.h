#pragma once

#include <filesystem>
#include <vector>

namespace yolamp::cuda {

// Where NVIDIA's libraries are looked for, in order: the folders of $YOLAMP_LIBRARY_PATH, the package's lib/, the
// loader's own path (an empty entry), $CONDA_PREFIX/lib, and the toolkit that this was built with.
std::vector<std::filesystem::path> library_folders();

}  // namespace yolamp::cuda
