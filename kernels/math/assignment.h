#pragma once

#include <cstddef>
#include <cstring>

#include "kernels/math/anchor_free_head.h"

// Which target each cell of the anchor-free head is trained on. kernels/math/task_alignment.h decides that.
namespace yolamp::kernels {

// A positive float and an index in one integer, which orders by the float and then prefers the lower index.
// The key 0 is lower than any other, and means "none".
using SortKey = unsigned long long;  // NOLINT(google-runtime-int): the type of a GPU's 64-bit atomics

YOLAMP_HOST_DEVICE SortKey sort_key(float value, int index) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  return SortKey{bits} << 32 | ~static_cast<uint32_t>(index);
}
YOLAMP_HOST_DEVICE int index_in(SortKey key) { return static_cast<int>(~static_cast<uint32_t>(key)); }
YOLAMP_HOST_DEVICE float value_in(SortKey key) {
  const auto bits = static_cast<uint32_t>(key >> 32);
  float value = 0;
  memcpy(&value, &bits, sizeof(value));
  return value;
}

// It starts as zeros.
struct CellState {
  SortKey closest, claimant;  // overlap and target: the best of all, and the best of those that claim the cell
  int claims;
  int target;  // an index into Targets::rows
  int class_id;
  float alignment, overlap;
  float score;  // what its class is trained towards; 0 for the background, and it may underflow to 0 in a match

  YOLAMP_HOST_DEVICE bool is_matched() const { return alignment > 0; }
};

// Sums over the cells of all ranks. The scores' is a NaN if any box or extra is not finite.
struct AssignmentTotals {
  float scores;
  float matches;
};

// These point into one block of backend memory.
struct Assignment {
  static constexpr int kBytesPerCell = sizeof(CellState) + sizeof(Distances);

  CellState* cells;  // both by AnchorFreeGrid's numbers
  Distances* predicted;
  AssignmentTotals* totals;

  // The block has room for one more than `count` cells.
  static Assignment within(void* block, int count) {
    auto* states = static_cast<CellState*>(block);
    auto* boxes = reinterpret_cast<Distances*>(states + count);
    return {states, boxes, reinterpret_cast<AssignmentTotals*>(boxes + count)};
  }
};

}  // namespace yolamp::kernels
