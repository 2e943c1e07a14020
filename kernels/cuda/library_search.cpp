#include "kernels/cuda/library_search.h"

#include <algorithm>

#include "common/files.h"
#include "common/text.h"

namespace yolamp::cuda {
namespace fs = std::filesystem;

std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders;
  const auto add = [&](const fs::path& folder) {
    if (std::ranges::find(folders, folder) == folders.end()) folders.push_back(folder);
  };
  const auto add_list = [&](const std::string& list) {
    for (const std::string_view folder : split(list, ':')) {
      if (!folder.empty()) add(folder);
    }
  };
  add_list(environment("YOLAMP_LIBRARY_PATH"));
  std::error_code error;
  const fs::path executable = fs::read_symlink("/proc/self/exe", error);
  if (!error) add(executable.parent_path().parent_path() / "lib");
  add({});
  if (const fs::path prefix = environment("CONDA_PREFIX"); !prefix.empty()) add(prefix / "lib");
  add_list(YOLAMP_TOOLKIT_LIBRARIES);
  return folders;
}

std::vector<fs::path> companion_folders(const fs::path& home, size_t cuda) {
  std::vector<fs::path> folders;
  if (!home.empty()) {
    folders.push_back(home);
    for (const std::string& package :
         {std::string("cublas"), std::string("cuda_nvrtc"), std::string("nccl"), "cu" + std::to_string(cuda)}) {
      const fs::path folder = home / "../.." / package / "lib";
      if (std::error_code ignored; fs::is_directory(folder, ignored)) folders.push_back(folder);
    }
  }
  for (const fs::path& folder : library_folders()) {
    if (folder.empty() || folder != home) folders.push_back(folder);
  }
  return folders;
}

}  // namespace yolamp::cuda
