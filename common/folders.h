#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"

// Looks for files, and makes and lists folders. Transient errors are retried (see retry.h), and are thrown if they
// last.
namespace yolamp {

// Whether the name ends in one of these, in any case, and is not that of a hidden file.
bool has_extension(const std::filesystem::path& path, std::span<const std::string_view> extensions);

// For a search among places where a file might be. A place that may not be entered counts as not having it.
bool is_present(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);

// The type of the file that `path` leads to, or `not_found`. Any other reason for not knowing is a data error.
std::filesystem::file_type type_of_file(const std::filesystem::path& path);
// For decisions that would lose work if a file were wrongly taken to be absent.
inline bool surely_exists(const std::filesystem::path& path) {
  return type_of_file(path) != std::filesystem::file_type::not_found;
}

// Empty if the file does not exist, or may not be looked at.
std::optional<struct stat> stat_of(const std::filesystem::path& path);

// In no particular order. A folder that cannot be listed gives no entries, and the cause in `error`.
std::vector<std::filesystem::directory_entry> list_folder(const std::filesystem::path& folder, std::error_code& error);
// A missing folder gives no entries, and any other failure is a data error.
std::vector<std::filesystem::directory_entry> list_folder(const std::filesystem::path& folder);

void make_folders(const std::filesystem::path& path);

// What to do if a folder's name is taken.
struct Numbering {
  bool exist_ok = false;  // the folder is used again
  std::string separator;  // between the name and its number
};

// Creates `wanted`, or else the first of wanted2, wanted3, ... that does not exist.
std::filesystem::path make_numbered_folder(const std::filesystem::path& wanted, const Numbering& numbering);

// Returns $XDG_CACHE_HOME/yolamp or ~/.cache/yolamp, which may not exist. Empty if neither variable is set.
std::optional<std::filesystem::path> cache_location();
// Returns cache_location(), and creates it if needed. Empty if it cannot be written.
std::optional<std::filesystem::path> cache_folder();

}  // namespace yolamp
