#include "tests/fuzz/target.h"

#include <cstdlib>

#include "common/error.h"

namespace yolamp::fuzz {
namespace fs = std::filesystem;
namespace {

struct Scratch {
  Scratch() {
    std::string folder = (fs::temp_directory_path() / "yolamp-fuzz-XXXXXX").string();
    require(mkdtemp(folder.data()) != nullptr, "a scratch folder is made");
    file = fs::path(folder) / "input";
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(file.parent_path(), ignored);
  }

  fs::path file;
};

}  // namespace

bool accepts(const Target& target, std::string_view input) {
  try {
    target.parse(input);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::data) throw;
    return false;
  }
}

const fs::path& scratch_file() {
  static const Scratch scratch;
  return scratch.file;
}

}  // namespace yolamp::fuzz
