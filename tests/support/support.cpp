#include "tests/support/support.h"

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <limits>

#include "common/files.h"

namespace yolamp::testing {
namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder() {
  std::string pattern = (fs::temp_directory_path() / "yolamp-test-XXXXXX").string();
  require(mkdtemp(pattern.data()) != nullptr, "a temporary folder can be made");
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TemporaryFolder::write(const fs::path& name, std::string_view bytes) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  require(static_cast<bool>(std::ofstream(file, std::ios::binary) << bytes), "a test file can be written");
  return file;
}

fs::path shared_path(const fs::path& name) {
  const fs::path root = environment("YOLAMP_SHARED");
  return (root.empty() ? fs::path(YOLAMP_SOURCE_DIR).parent_path() / "shared" : root) / name;
}

::testing::AssertionResult contains(std::string_view text, std::initializer_list<std::string_view> pieces) {
  for (const std::string_view piece : pieces) {
    if (text.find(piece) == std::string_view::npos) {
      return ::testing::AssertionFailure() << "'" << piece << "' is not in:\n" << text;
    }
  }
  return ::testing::AssertionSuccess() << text;
}

::testing::AssertionResult fails_with(const std::function<void()>& action, ErrorKind kind,
                                      std::initializer_list<std::string_view> pieces) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == kind) return contains(error.what(), pieces);
    return ::testing::AssertionFailure() << "exit code " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

double relative_error(std::span<const float> actual, std::span<const float> expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return kInfinity;
  double difference = 0;
  double norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    difference += std::pow(double{actual[i]} - expected[i], 2);
    norm += std::pow(double{expected[i]}, 2);
  }
  if (!std::isfinite(difference)) return kInfinity;
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

}  // namespace yolamp::testing
