#include "common/folders.h"

#include <unistd.h>

#include <algorithm>

#include "common/files.h"
#include "common/retry.h"
#include "common/text.h"

namespace yolamp {
namespace fs = std::filesystem;
namespace {

// The type is `none` if it cannot be known.
fs::file_status look_up(const fs::path& path, std::error_code& error) {
  fs::file_status status;
  error = retry_read(path, [&](std::error_code& failure) { status = fs::status(path, failure); });
  return status;
}

}  // namespace

bool has_extension(const fs::path& path, std::span<const std::string_view> extensions) {
  return !path.filename().string().starts_with('.') &&
         std::ranges::count(extensions, lower_case(path.extension().string())) > 0;
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(look_up(path, ignored));
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(look_up(path, ignored));
}

fs::file_type type_of_file(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = look_up(path, error);
  if (!fs::status_known(status)) fail(ErrorKind::data, "{}: cannot look for this: {}.", path.string(), error.message());
  return status.type();
}

std::optional<struct stat> stat_of(const fs::path& path) {
  struct stat status {};
  const std::error_code error = retry_read(path, [&](std::error_code& failure) {
    if (stat(path.c_str(), &status) != 0) failure = last_error();
  });
  return error ? std::nullopt : std::optional(status);
}

std::vector<fs::directory_entry> list_folder(const fs::path& folder, std::error_code& error) {
  std::vector<fs::directory_entry> entries;
  error = retry_read(folder, [&](std::error_code& failure) {
    for (fs::directory_iterator entry(folder, failure); !failure && entry != fs::directory_iterator();
         entry.increment(failure))
      entries.push_back(*entry);
    if (failure) entries.clear();
  });
  return entries;
}

std::vector<fs::directory_entry> list_folder(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::directory_entry> entries = list_folder(folder, error);
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    fail(ErrorKind::data, "{}: cannot list this folder: {}.", folder.string(), error.message());
  return entries;
}

void make_folders(const fs::path& path) {
  const std::error_code error = retry(path, [&](std::error_code& failure) { fs::create_directories(path, failure); });
  if (error) fail(ErrorKind::write, "{}: cannot make this folder: {}.", path.string(), error.message());
}

fs::path make_numbered_folder(const fs::path& wanted, const Numbering& numbering) {
  const fs::path base = wanted.has_filename() ? wanted : wanted.parent_path();
  if (base.has_parent_path()) make_folders(base.parent_path());
  for (int number = 1;; ++number) {
    fs::path path = number == 1 ? base : fs::path(base.string() + numbering.separator + std::to_string(number));
    // Making a folder is atomic, so jobs that start together cannot both take it.
    bool made = false;
    const std::error_code error =
        retry(path, [&](std::error_code& failure) { made = fs::create_directory(path, failure); });
    if (error && error != std::errc::file_exists)
      fail(ErrorKind::write, "{}: cannot make the run folder: {}.", path.string(), error.message());
    if (made || numbering.exist_ok) return path;
  }
}

std::optional<fs::path> cache_location() {
  fs::path root = environment("XDG_CACHE_HOME");
  if (root.empty() && !environment("HOME").empty()) root = fs::path(environment("HOME")) / ".cache";
  if (root.empty()) return std::nullopt;
  return root / "yolamp";
}

std::optional<fs::path> cache_folder() {
  std::optional<fs::path> folder = cache_location();
  if (!folder) return std::nullopt;
  std::error_code error;
  fs::create_directories(*folder, error);
  if (error || access(folder->c_str(), W_OK) != 0) return std::nullopt;
  return folder;
}

}  // namespace yolamp
