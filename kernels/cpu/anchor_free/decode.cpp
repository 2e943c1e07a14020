// Turns the logits of the anchor-free head into boxes and probabilities.
#include "kernels/cpu/anchor_free/access.h"
#include "kernels/cpu/anchor_free/cell_range.h"
#include "kernels/cpu/anchor_free/sweeps.h"
#include "kernels/cpu/kernels.h"

namespace yolamp::kernels::cpu {

template <>
void run(const op::AnchorFreeDecode& op) {
  const AnchorFreeGrid grid = grid_of(op.head);
  const int64_t pitch = kAnchorFreeFirstClass + grid.classes;
  const std::vector<CellRange> ranges = cell_ranges_of(grid);
  parallel_each(ranges.size(), [&](int task) {
    const CellRange& range = ranges[task];
    const op::AnchorFreeLevel& level = op.head.levels[range.level];
    float* row = op.predictions + range.first_cell * pitch;
    Distances distances[CellRange::kMaxCells];
    predict_distances(level.boxes, grid.bins, range.begin, range.end, distances);
    predict_classes(level.scores, grid.classes, range.begin, range.end, row + kAnchorFreeFirstClass, pitch);
    for (int i = 0; i < range.end - range.begin; ++i, row += pitch) {
      const Cell cell = grid.cell_at(range.first_cell + i);
      const CentreBox box = distances[i].box(level.stride);
      row[0] = box.x + centre_of(cell.x) * level.stride;
      row[1] = box.y + centre_of(cell.y) * level.stride;
      row[2] = box.w;
      row[3] = box.h;
      row[4] = 1;
    }
    if (grid.extras.channels == 0) return;
    with_storage(level.boxes.dtype, [&]<class T>(T) {
      const HeadLogits<Access<T>> logits{grid, planes_of(op.head)};
      for (int i = 0; i < range.end - range.begin; ++i)
        logits.decode_extras(range.first_cell + i, op.predictions, op.extras);
    });
  });
}

}  // namespace yolamp::kernels::cpu
