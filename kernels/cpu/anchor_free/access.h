#pragma once

#include <algorithm>

#include "kernels/anchor_free_head.h"
#include "kernels/cpu/storage.h"

namespace yolamp::kernels::cpu {

// The Access of HeadLogits. One thread assigns a whole image, so nothing is atomic.
template <class T>
struct Access {
  static float read(const void* data, int64_t index) { return cpu::read(static_cast<const T*>(data) + index); }
  static ChannelPack read_pack(const void* data, int64_t first) {
    ChannelPack group{};
    for (int i = 0; i < ChannelPack::kCount; ++i) group.values[i] = read(data, first + i);
    return group;
  }
  static void raise(SortKey& slot, SortKey value) { slot = std::max(slot, value); }
  static void add(int& slot, int value) { slot += value; }
};

template <class T>
HeadLogits<Access<T>> logits_of(const op::AnchorFreeHead& head) {
  return {grid_of(head), planes_of(head)};
}

}  // namespace yolamp::kernels::cpu
