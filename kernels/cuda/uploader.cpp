#include "kernels/cuda/uploader.h"

#include <algorithm>
#include <cstring>

namespace yolamp::cuda {
namespace {

constexpr size_t kLargestPiece = size_t{64} << 20;
constexpr size_t kHeadroom = size_t{1} << 20;  // lets a batch's targets and settings share its images' slot
constexpr size_t kAlignment = 256;

}  // namespace

Uploader::Uploader(const Stream& stream) : stream_(stream) {
  // A blocking wait leaves the core to the loader.
  for (Slot& slot : slots_) slot.drained = stream.make_event(cudaEventDisableTiming | cudaEventBlockingSync);
}

void Uploader::upload(void* destination, const void* host, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kLargestPiece) {
    const size_t piece = std::min(bytes - done, kLargestPiece);
    std::byte* staged = reserve(round_up(piece, kAlignment));
    std::memcpy(staged, static_cast<const std::byte*>(host) + done, piece);
    check(cudaMemcpyAsync(static_cast<std::byte*>(destination) + done, staged, piece, cudaMemcpyHostToDevice,
                          stream_.bind()),
          "a copy to the GPU");
  }
}

std::byte* Uploader::reserve(size_t bytes) {
  if (bytes > slot_bytes_) {
    grow(round_up(bytes + kHeadroom, kHeadroom));
  } else if (used_ + bytes > slot_bytes_) {
    check(cudaEventRecord(slots_[current_].drained.get(), stream_.bind()), "marking an upload");
    current_ = (current_ + 1) % slots_.size();
    used_ = 0;
    stream_.wait_for(slots_[current_].drained.get(), "the work queued on the GPU");
  }
  std::byte* place = static_cast<std::byte*>(slots_[current_].pinned.get()) + used_;
  used_ += bytes;
  return place;
}

void Uploader::grow(size_t bytes) {
  slot_bytes_ = 0;
  used_ = 0;
  stream_.bind();
  for (Slot& slot : slots_) {
    slot.pinned.reset();
    void* data = nullptr;
    check(cudaMallocHost(&data, bytes), "allocating pinned memory");
    slot.pinned = Memory(data, [&stream = stream_](void* pointer) {
      stream.drain();
      ignore(cudaFreeHost(pointer));
    });
  }
  slot_bytes_ = bytes;
}

}  // namespace yolamp::cuda
