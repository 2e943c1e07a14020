#pragma once

#include <array>

#include "kernels/cuda/stream.h"

namespace yolamp::cuda {

// Queues copies to the GPU through a ring of pinned buffers, each of which holds about one batch.
// The host waits only when it is a whole ring ahead of the GPU.
class Uploader {
 public:
  explicit Uploader(const Stream& stream);

  void upload(void* destination, const void* host, size_t bytes);

 private:
  struct Slot {
    Memory pinned;
    Event drained;  // follows the last copy out of `pinned`
  };

  std::byte* reserve(size_t bytes);
  void grow(size_t bytes);

  const Stream& stream_;
  std::array<Slot, 4> slots_;
  size_t slot_bytes_ = 0;
  size_t current_ = 0;
  size_t used_ = 0;  // of the current slot
};

}  // namespace yolamp::cuda
