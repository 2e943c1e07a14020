#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#include "tests/sim/device/violation.h"

namespace yolamp::sim {

// Address space that reads as zeros, and costs nothing until it is written.
class Mapping {
 public:
  Mapping(size_t bytes, int protection)
      : data_(mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)), bytes_(bytes) {
    if (data_ == MAP_FAILED) violation("cannot reserve {} bytes of address space: see ulimit -v", bytes);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data_, bytes_); }

  std::byte* data() const { return static_cast<std::byte*>(data_); }
  size_t offset_of(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(data_);
  }
  bool contains(const void* address) const { return offset_of(address) < bytes_; }

  void protect(size_t offset, size_t bytes, int protection) const {
    if (mprotect(data() + offset, bytes, protection) != 0) violation("cannot change the protection of {} bytes", bytes);
  }
  void discard(size_t offset, size_t bytes) const {
    if (madvise(data() + offset, bytes, MADV_DONTNEED) != 0) violation("cannot give back {} bytes", bytes);
  }

 private:
  void* data_;
  size_t bytes_;
};

}  // namespace yolamp::sim
