#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace yolamp {

// A large value that is replaced but never changed, so that copies share it, and other threads may read theirs.
template <class T>
class Shared {
 public:
  Shared() = default;
  Shared(T value) : value_(std::make_shared<T>(std::move(value))) {}  // NOLINT(google-explicit-constructor)

  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_.get(); }

  // For reusing its memory: the value, or an empty one if a copy still holds it.
  T reclaim() {
    const std::shared_ptr<T> value = std::exchange(value_, std::make_shared<T>());
    if (value.use_count() > 1) return {};
    std::atomic_thread_fence(std::memory_order_acquire);  // after the reads of whoever dropped the last copy
    return std::move(*value);
  }

 private:
  std::shared_ptr<T> value_ = std::make_shared<T>();
};

}  // namespace yolamp
