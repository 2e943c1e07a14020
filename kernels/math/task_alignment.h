#pragma once

#include <cstring>

#include "kernels/math/anchor_free_head.h"

// Task-aligned assignment (Feng et al., 2021), with memory for each cell and each target but none for their pairs.
// A cell's overlap with a target is the CIoU of its box, and its alignment is sqrt(class probability) x overlap^6.
//   1. find_best_cells and claim: each target claims the best aligned cells among those whose centres it contains.
//   2. resolve_claims: a cell with several claims goes to the target that it overlaps most, even one with no claim.
//   3. score: a cell's score is its alignment, scaled so that the best of a target's cells gets their best overlap.
// Within a pass, calls share only integer maxima and counts, so the order of the calls does not matter.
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

constexpr int kClaims = 10;         // of one target
constexpr int kOneToOneClaims = 7;  // in one-to-one assignment, of which the target keeps the best that it wins

// A target's best aligned cells so far, best first.
struct BestCells {
  SortKey keys[kClaims];

  YOLAMP_HOST_DEVICE void offer(SortKey key) {
    int place = kClaims - 1;
    if (key <= keys[place]) return;
    for (; place > 0 && keys[place - 1] < key; --place) keys[place] = keys[place - 1];
    keys[place] = key;
  }
};

// CellState and TargetState start as zeros.
struct CellState {
  SortKey closest;  // overlap and target
  int claims;
  int target;
  float alignment, overlap;
  int class_id;
  float score;  // 0 for the background
};
struct TargetState {
  SortKey best_alignment, best_overlap;  // with the cell, among those that it won
};

// The cells along one axis whose centres lie strictly between two pixels.
struct CellSpan {
  int first, count;
};

YOLAMP_HOST_DEVICE CellSpan cells_between(float low, float high, float stride, int cells) {
  const float first = fminf(fmaxf(floorf(low / stride - 0.5F) + 1, 0.F), static_cast<float>(cells));
  const float end = fminf(fmaxf(ceilf(high / stride - 0.5F), first), static_cast<float>(cells));
  return {static_cast<int>(first), static_cast<int>(end - first)};
}

// The area in which a target looks for cells. A small side would hold few cells or none, so it is widened to the second
// level's stride.
YOLAMP_HOST_DEVICE Corners search_area(const Corners& box, const AnchorFreeGrid& grid, int small_box_level) {
  const float small = grid.levels[small_box_level < grid.level_count ? small_box_level : 0].stride;
  const float widened = grid.levels[grid.level_count > 1 ? 1 : 0].stride;
  const float w = box.right - box.left;
  const float h = box.bottom - box.top;
  return corners_of(
      {(box.left + box.right) / 2, (box.top + box.bottom) / 2, w < small ? widened : w, h < small ? widened : h});
}

// `Access` has class_logit(level, pixel, class), and raise(slot, value) and count(slot), which are atomic if need be.
template <class Access>
struct Assigner {
  Access access;
  AnchorFreeGrid grid;
  const Target* rows;
  bool one_to_one;
  int small_box_level;
  const Distances* predicted;  // by cell
  CellState* cells;
  TargetState* targets;

  // Offers the target's cells to `best`. Several workers can share them: each takes every `workers`-th cell.
  YOLAMP_HOST_DEVICE void find_best_cells(int image, int target, int worker, int workers, BestCells& best) const {
    const int class_id = rows[target].class_id;
    const Corners box = corners_of(rows[target], grid);
    // A box that is centred on the origin counts as an empty row.
    const bool present = box.left + box.top + box.right + box.bottom > 0;
    if (!present || class_id < 0 || class_id >= grid.classes) return;
    const Corners area = search_area(box, grid, small_box_level);
    for (int level = 0; level < grid.level_count; ++level) {
      const AnchorFreeGrid::Level& size = grid.levels[level];
      const CellSpan across = cells_between(area.left, area.right, size.stride, size.width);
      const CellSpan down = cells_between(area.top, area.bottom, size.stride, size.height);
      for (int i = worker; i < across.count * down.count; i += workers) {
        const Cell cell{image, level, down.first + i / across.count, across.first + i % across.count};
        const int index = grid.index_of(cell);
        const Fit fit = fit_of(cell, box, class_id);
        if (fit.overlap > 0) access.raise(cells[index].closest, sort_key(fit.overlap, target));
        if (fit.alignment > 0) best.offer(sort_key(fit.alignment, index));
      }
    }
  }

  // Call this for each `place` below kClaims, once `best` is complete.
  YOLAMP_HOST_DEVICE void claim(int target, const BestCells& best, int place) const {
    if (best.keys[place] == 0 || (one_to_one && place >= kOneToOneClaims)) return;
    CellState& state = cells[index_in(best.keys[place])];
    access.count(state.claims);
    access.raise(state.target, target);
  }

  YOLAMP_HOST_DEVICE void resolve_claims(int index) const {
    CellState& state = cells[index];
    if (state.claims == 0) return;
    const int target = state.claims == 1 ? state.target : index_in(state.closest);
    const Fit fit = fit_of(grid.cell_at(index), corners_of(rows[target], grid), rows[target].class_id);
    if (!(fit.alignment > 0)) return;
    state.target = target;
    state.class_id = rows[target].class_id;
    state.alignment = fit.alignment;
    state.overlap = fit.overlap;
    access.raise(targets[target].best_alignment, sort_key(fit.alignment, index));
    access.raise(targets[target].best_overlap, sort_key(fit.overlap, index));
  }

  // Returns the cell's part of the sum of scores. If its box is not finite, that is a NaN, which makes the loss a NaN.
  YOLAMP_HOST_DEVICE float score(int index) const {
    constexpr float kEpsilon = 1e-9F;
    CellState& state = cells[index];
    if (state.alignment > 0) {
      const TargetState& best = targets[state.target];
      const float share = state.alignment / (value_in(best.best_alignment) + kEpsilon);
      if (!one_to_one) state.score = share * value_in(best.best_overlap);
      if (one_to_one && index_in(best.best_alignment) == index) state.score = share * state.overlap;
    }
    float part = state.score;
    for (const float distance : predicted[index].to) part += nan_unless_finite(distance);
    return part;
  }

 private:
  struct Fit {
    float overlap, alignment;
  };

  YOLAMP_HOST_DEVICE Fit fit_of(const Cell& cell, const Corners& box, int class_id) const {
    const float stride = grid.levels[cell.level].stride;
    const float overlap =
        complete_iou(predicted[grid.index_of(cell)].box(stride), box.seen_from(cell, stride).box(stride)).value;
    if (!(overlap > 0)) return {};
    const float cube = overlap * overlap * overlap;
    return {overlap, sqrtf(sigmoid(access.class_logit(cell.level, grid.pixel_of(cell), class_id))) * cube * cube};
  }
};

}  // namespace yolamp::kernels
