#include "kernels/gpu/ops/anchor_free_level.cuh"
#include "kernels/gpu/ops/reduce.cuh"
#include "kernels/keypoint_loss.h"

namespace yolamp::kernels::gpu {
namespace {

// A thread takes one cell, and each block leaves a partial sum. The gradients start as zeros.
template <class T>
__global__ void keypoint_terms(AssignedHead<T> head, Pair<double>* partials) {
  const AnchorFreeGrid& grid = head.logits.grid;
  const KeypointTerms weights =
      keypoint_weights(head.settings, grid.extras, head.assignment.totals->matches, head.scale.value());
  Pair<double> sums{};
  for (int64_t index = first_item(); index < grid.cells(); index += item_step()) {
    const CellState& state = head.assignment.cells[index];
    if (!state.is_matched()) continue;
    const Cell cell = grid.cell_at(static_cast<int>(index));
    const View<T>& gradients = head.views.levels[cell.level].grad_extras;
    const KeypointTerms part =
        keypoint_loss(head.logits, head.targets, cell, state, weights, [&](int channel, float value) {
          if (gradients.data != nullptr) narrow(value, *gradients.at(grid.pixel_of(cell), channel));
        });
    sums += Pair<float>{part.location, part.visibility};
  }
  const Pair<double> total = sum_over_block(sums);
  if (threadIdx.x == 0) partials[block_in_grid()] = total;
}

__global__ void write_keypoint_terms(const Pair<double>* partials, int count, LossSettings settings, Extras extras,
                                     const AssignmentTotals* totals, double* terms) {
  const Pair<double> sums = sum_partials(partials, count);
  if (threadIdx.x != 0) return;
  const KeypointTerms weights = keypoint_weights(settings, extras, totals->matches);
  terms[kKeypointTerm] = sums.first * weights.location;
  terms[kVisibilityTerm] = sums.second * weights.visibility;
}

}  // namespace

template <>
void enqueue(Stream& stream, const op::KeypointLoss& op) {
  const op::LossOperands& operands = op.operands;
  const Grid by_cell = flat_grid(stream, grid_of(operands.head).cells());
  auto* const partials = static_cast<Pair<double>*>(stream.scratch(blocks_of(by_cell) * sizeof(Pair<double>)));
  for (const op::AnchorFreeLevel& level : operands.head.levels) {
    const Tensor& gradient = level.grad_extras;
    if (gradient) stream.fill(gradient.data, 0, gradient.shape.elements() * size_of(gradient.dtype));
  }
  with_type(operands.head.levels[0].boxes.dtype, [&]<class T>(T) {
    launch(stream, "keypoint_terms", keypoint_terms<T>, by_cell, assigned_head<T>(operands), partials);
  });
  if (operands.terms == nullptr) return;
  launch(stream, "write_keypoint_terms", write_keypoint_terms, flat_grid(stream, 1), partials, blocks_of(by_cell),
         operands.settings, operands.head.extras, operands.assignment.totals, operands.terms);
}

}  // namespace yolamp::kernels::gpu
