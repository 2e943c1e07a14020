#include "common/library_path.h"

#include <algorithm>

#include "common/files.h"
#include "common/text.h"

namespace yolamp {
namespace fs = std::filesystem;

std::vector<fs::path> library_search_path(std::string_view last) {
  std::vector<fs::path> folders;
  const auto add = [&](const fs::path& folder) {
    if (std::ranges::find(folders, folder) == folders.end()) folders.push_back(folder);
  };
  const auto add_list = [&](std::string_view list) {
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
  add_list(last);
  return folders;
}

}  // namespace yolamp
