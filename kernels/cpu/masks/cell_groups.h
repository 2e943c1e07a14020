#pragma once

#include <array>
#include <vector>

#include "kernels/anchor_free_head.h"
#include "kernels/math/mask_loss.h"

namespace yolamp::kernels::cpu {

// Cells that are matched with one target. They share its pixels, so a vector computes all of their masks at once.
struct CellGroup {
  static constexpr int kMaxCells = 16;

  int image;
  MaskTarget target;
  int count;
  std::array<int, kMaxCells> cells;
};

// Every matched cell, in groups of at most `size`, in the order of the targets.
std::vector<CellGroup> cell_groups_of(const op::LossOperands& op, int size);

}  // namespace yolamp::kernels::cpu
