#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/error.h"

// Reads and writes files. Transient errors are retried (see retry.h). If one lasts, a read throws a storage error.
namespace yolamp {

// Thrown if a file's bytes cannot be had, so that this is not mistaken for a fault in them.
struct UnreadableFile : Error {
  using Error::Error;
};

// Reads a whole file. On failure, throws an UnreadableFile of `kind`.
std::string read_file(const std::filesystem::path& path, ErrorKind kind);
// Reads `count` bytes from `offset` on, or fewer at the end of the file.
std::string read_part(const std::filesystem::path& path, size_t offset, size_t count, ErrorKind kind);
// A text file as UTF-8 with "\n" line ends, whether it was saved with a BOM, as UTF-16, or with CRLF or CR.
std::string read_text(const std::filesystem::path& path, ErrorKind kind);
// On failure, or if it is no regular file, throws an UnreadableFile of `kind`.
size_t size_of_file(const std::filesystem::path& path, ErrorKind kind);

// Writes, syncs and renames, so that a reader finds the old file or the whole new one even after a crash.
void write_atomically(const std::filesystem::path& path, std::span<const std::string_view> pieces);
void write_atomically(const std::filesystem::path& path, std::string_view bytes);
// Like write_atomically(), but only its owner may read the file, and one that exists is kept.
void write_secret_once(const std::filesystem::path& path, std::string_view bytes);
// A new name beside `path`, for a file that is renamed to `path` once it is whole.
std::filesystem::path temporary_name_for(const std::filesystem::path& path);
// Whether the name is that of one of write_atomically()'s temporary files.
bool is_temporary_file(const std::filesystem::path& path);

// Replaces all from `offset` on with `bytes`, in place, for a file that another program follows as it grows.
void write_tail(const std::filesystem::path& path, size_t offset, std::string_view bytes);
// Replaces `to`. Does nothing if `from` does not exist.
void rename_file(const std::filesystem::path& from, const std::filesystem::path& to);

// An environment variable; empty if it is unset.
std::string environment(const char* name);

}  // namespace yolamp
