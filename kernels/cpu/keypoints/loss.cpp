// The keypoints' location and visibility terms, and their gradients.
#include <array>

#include "kernels/cpu/anchor_free/access.h"
#include "kernels/cpu/anchor_free/cell_range.h"
#include "kernels/cpu/kernels.h"
#include "kernels/keypoint_loss.h"

namespace yolamp::kernels::cpu {
namespace {

using KeypointSums = std::array<double, 2>;  // as in KeypointTerms

template <class T>
KeypointSums keypoint_sums(const op::LossOperands& op, const HeadLogits<Access<T>>& logits, const CellRange& range) {
  const KeypointTerms weights =
      keypoint_weights(op.settings, op.head.extras, op.assignment.totals->matches, op.gradient_scale().value());
  const Pixels<T> gradients(op.head.levels[range.level].grad_extras);
  if (gradients) std::fill(gradients[range.begin], gradients[range.end], T{});
  KeypointSums sums{};
  for (int pixel = range.begin; pixel < range.end; ++pixel) {
    const int index = range.first_cell + pixel - range.begin;
    const CellState& state = op.assignment.cells[index];
    if (!state.is_matched()) continue;
    const KeypointTerms part =
        keypoint_loss(logits, op.targets, logits.grid.cell_at(index), state, weights, [&](int channel, float value) {
          if (gradients) write(value, gradients[pixel] + channel);
        });
    sums = {sums[0] + part.location, sums[1] + part.visibility};
  }
  return sums;
}

}  // namespace

template <>
void run(const op::KeypointLoss& op) {
  const op::LossOperands& operands = op.operands;
  const std::vector<CellRange> ranges = cell_ranges_of(grid_of(operands.head));
  std::vector<KeypointSums> partial(ranges.size());
  with_storage(operands.head.levels[0].boxes.dtype, [&]<class T>(T) {
    const HeadLogits<Access<T>> logits = logits_of<T>(operands.head);
    parallel_each(ranges.size(), [&](int task) { partial[task] = keypoint_sums(operands, logits, ranges[task]); });
  });
  if (operands.terms == nullptr) return;
  KeypointSums sums{};
  for (const KeypointSums& part : partial) sums = {sums[0] + part[0], sums[1] + part[1]};
  const KeypointTerms weights =
      keypoint_weights(operands.settings, operands.head.extras, operands.assignment.totals->matches);
  operands.terms[kKeypointTerm] = sums[0] * weights.location;
  operands.terms[kVisibilityTerm] = sums[1] * weights.visibility;
}

}  // namespace yolamp::kernels::cpu
