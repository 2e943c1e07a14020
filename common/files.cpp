#include "common/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <random>
#include <system_error>
#include <vector>

#include "common/descriptor.h"
#include "common/retry.h"
#include "common/text.h"

namespace yolamp {
namespace fs = std::filesystem;
namespace {

// A checkpoint has a thousand pieces, and on a network file system each call may be a round trip.
bool write_all(int descriptor, std::span<const std::string_view> pieces) {
  std::vector<iovec> all;
  for (const std::string_view piece : pieces) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): writev only reads them
    if (!piece.empty()) all.push_back({const_cast<char*>(piece.data()), piece.size()});
  }
  for (std::span left(all); !left.empty();) {
    const ssize_t result = writev(descriptor, left.data(), static_cast<int>(std::min<size_t>(left.size(), IOV_MAX)));
    if (result < 0 && errno != EINTR) return false;
    auto written = static_cast<size_t>(std::max<ssize_t>(result, 0));
    for (; !left.empty() && written >= left.front().iov_len; left = left.subspan(1)) written -= left.front().iov_len;
    if (written > 0)
      left.front() = {static_cast<char*>(left.front().iov_base) + written, left.front().iov_len - written};
  }
  return true;
}

// Reads up to `most` bytes into `bytes`.
std::error_code try_to_read(const fs::path& path, size_t offset, size_t most, ErrorKind kind, std::string& bytes,
                            bool& opened) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  opened = file && fstat(file.get(), &status) == 0;
  if (!opened || (offset > 0 && lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) < 0)) return last_error();
  if (S_ISCHR(status.st_mode) && isatty(file.get()) == 0) fail(kind, "{}: is a device, not a file.", path.string());

  // Pipes and files under /proc report no size, so read until the end.
  const auto stated = static_cast<size_t>(status.st_size);
  const size_t expected = std::min(stated - std::min(stated, offset), most);
  bytes.resize(std::min(expected + 1, most));
  size_t size = 0;
  while (size < most) {
    if (size == bytes.size()) bytes.resize(std::min(2 * size + 4096, most));
    const ssize_t count = read(file.get(), &bytes[size], bytes.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return last_error();
    if (count > 0) size += static_cast<size_t>(count);
  }
  bytes.resize(size);
  // A network file system may end a file early when it loses its server.
  return S_ISREG(status.st_mode) && size < expected ? std::make_error_code(std::errc::io_error) : std::error_code();
}

void write_with_retries(const fs::path& path, const FileOperation& operation) {
  if (const std::error_code error = retry(path, operation))
    fail(ErrorKind::write, "{}: cannot write: {}.", path.string(), error.message());
}

// `publish` gives the temporary file its real name, and returns 0 as rename() does. Each attempt has a new temporary
// file, because a second fsync() may succeed although the data that the first one failed on is lost.
void write_and_publish(const fs::path& path, std::span<const std::string_view> pieces, mode_t mode,
                       int (*publish)(const char* from, const char* to)) {
  write_with_retries(path, [&](std::error_code& error) {
    // Process ids repeat across the nodes that share a file system.
    const fs::path temporary = temporary_name_for(path);
    const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (file && write_all(file.get(), pieces) && fsync(file.get()) == 0 &&
        publish(temporary.c_str(), path.c_str()) == 0)
      return;
    error = last_error();
    if (file) unlink(temporary.c_str());
  });
  // Makes the new name durable. Some file systems cannot sync a folder, and the file is whole either way.
  const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
  if (const Descriptor folder(open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); folder) fsync(folder.get());
}

int rename_unless_present(const char* from, const char* to) {
  return link(from, to) == 0 || errno == EEXIST ? unlink(from) : -1;
}

[[noreturn]] void fail_to_read(const fs::path& path, ErrorKind kind, std::string_view action, std::error_code error) {
  throw UnreadableFile(kind, fmt::format("{}: cannot {}: {}.", path.string(), action, error.message()));
}

}  // namespace

std::string read_part(const fs::path& path, size_t offset, size_t count, ErrorKind kind) {
  std::string bytes;
  bool opened = false;
  if (const std::error_code error = retry_read(
          path, [&](std::error_code& failure) { failure = try_to_read(path, offset, count, kind, bytes, opened); }))
    fail_to_read(path, kind, opened ? "read" : "open", error);
  return bytes;
}

std::string read_file(const fs::path& path, ErrorKind kind) { return read_part(path, 0, SIZE_MAX, kind); }

std::string read_text(const fs::path& path, ErrorKind kind) { return decode_text(read_file(path, kind)); }

size_t size_of_file(const fs::path& path, ErrorKind kind) {
  size_t size = 0;
  const std::error_code error =
      retry_read(path, [&](std::error_code& failure) { size = fs::file_size(path, failure); });
  if (error) fail_to_read(path, kind, error == std::errc::not_supported ? "open as a regular file" : "open", error);
  return size;
}

void write_atomically(const fs::path& path, std::span<const std::string_view> pieces) {
  write_and_publish(path, pieces, 0666, rename);
}

void write_atomically(const fs::path& path, std::string_view bytes) { write_atomically(path, std::array{bytes}); }

void write_secret_once(const fs::path& path, std::string_view bytes) {
  write_and_publish(path, std::array{bytes}, 0600, rename_unless_present);
}

fs::path temporary_name_for(const fs::path& path) {
  return fmt::format("{}.{:08x}.tmp", path.string(), std::random_device()());
}

bool is_temporary_file(const fs::path& path) {
  const std::string tag = path.stem().extension().string();
  return path.extension() == ".tmp" && tag.size() == 9 &&
         tag.find_first_not_of("0123456789abcdef", 1) == std::string::npos;
}

void write_tail(const fs::path& path, size_t offset, std::string_view bytes) {
  write_with_retries(path, [&](std::error_code& error) {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    if (!file || ftruncate(file.get(), static_cast<off_t>(offset)) != 0 || !write_all(file.get(), std::array{bytes}))
      error = last_error();
  });
}

void rename_file(const fs::path& from, const fs::path& to) {
  write_with_retries(to, [&](std::error_code& error) {
    if (rename(from.c_str(), to.c_str()) != 0 && errno != ENOENT) error = last_error();
  });
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace yolamp
