#include "kernels/cpu/masks/cell_groups.h"

#include <algorithm>

namespace yolamp::kernels::cpu {

std::vector<CellGroup> cell_groups_of(const op::LossOperands& op, int size) {
  const AnchorFreeGrid grid = grid_of(op.head);
  std::vector<std::pair<int, int>> matches;  // target and cell
  for (int cell = 0; cell < grid.cells(); ++cell) {
    if (const CellState& state = op.assignment.cells[cell]; state.is_matched())
      matches.emplace_back(state.target, cell);
  }
  std::ranges::sort(matches);
  const Shape& masks = op.head.prototypes.shape;
  std::vector<CellGroup> groups;
  for (size_t i = 0; i < matches.size(); ++i) {
    const auto [target, cell] = matches[i];
    if (i == 0 || matches[i - 1].first != target || groups.back().count == size) {
      const int image = cell / grid.cells_per_image;
      groups.push_back({image, mask_target(op.targets, image, target, masks.w, masks.h), 0, {}});
    }
    CellGroup& group = groups.back();
    group.cells.at(group.count++) = cell;
  }
  return groups;
}

}  // namespace yolamp::kernels::cpu
