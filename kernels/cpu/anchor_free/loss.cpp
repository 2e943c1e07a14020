// The loss terms of the anchor-free head's boxes and classes, and their gradients.
#include <array>

#include "kernels/cpu/anchor_free/access.h"
#include "kernels/cpu/anchor_free/cell_range.h"
#include "kernels/cpu/anchor_free/sweeps.h"
#include "kernels/cpu/kernels.h"

namespace yolamp::kernels::cpu {
namespace {

struct Sums {
  double box, distance, classes, angle;
};

template <class T>
class Loss {
 public:
  explicit Loss(const op::AnchorFreeLoss& op)
      : op_(op.operands),
        class_weights_(op.class_weights),
        logits_(logits_of<T>(op_.head)),
        weights_(term_weights(op_.settings, op_.assignment.totals->scores, op_.gradient_scale().value())) {}

  // Treats every cell as background, and then corrects the few that are not.
  Sums over_range(const CellRange& range) const {
    const op::AnchorFreeLevel& level = op_.head.levels[range.level];
    Sums sums{.classes =
                  background_loss(level, op_.head.classes, class_weights_, range.begin, range.end, weights_.classes)};
    for (const Tensor& tensor : {level.grad_boxes, level.grad_extras}) {
      if (const Pixels<T> gradients(tensor); gradients) std::fill(gradients[range.begin], gradients[range.end], T{});
    }
    for (int index = range.first_cell; index < range.first_cell + range.end - range.begin; ++index) {
      if (op_.assignment.cells[index].score > 0) add_match(index, sums);
    }
    return sums;
  }

 private:
  void add_match(int index, Sums& sums) const {
    const AnchorFreeGrid& grid = logits_.grid;
    const CellState& state = op_.assignment.cells[index];
    const Cell cell = grid.cell_at(index);
    const int pixel = grid.pixel_of(cell);
    const op::AnchorFreeLevel& level = op_.head.levels[cell.level];
    const MatchedCell match =
        matched_cell(logits_, cell, op_.assignment.predicted[index], op_.targets.rows[state.target], state.score);
    sums.box += match.score * match.box.value;
    const Pixels<T> boxes(level.boxes);
    const Pixels<T> grad_boxes(level.grad_boxes);
    for (int side = 0; side < kSides; ++side) {
      const int first = side * grid.bins;
      sums.distance += match.side_loss(
          side, grid.bins, [&](int bin) { return read(boxes[pixel] + first + bin); }, weights_,
          [&](int bin, float value) {
            if (grad_boxes) write(value, grad_boxes[pixel] + first + bin);
          });
    }
    sums.angle += match.score * match.angle.value;
    if (const Pixels<T> gradients(level.grad_extras); gradients)
      write(match.angle_gradient(weights_), gradients[pixel]);

    const float logit = logits_.score(cell, state.class_id);
    const float weight = class_weights_ != nullptr ? class_weights_[state.class_id] : 1;
    // This is the only part of the cross-entropy that depends on the score.
    sums.classes -= static_cast<double>(state.score * weight) * logit;
    if (const Pixels<T> gradients(level.grad_scores); gradients) {
      write(anchor_free_class_loss(logit, state.score).slope * weights_.classes * weight,
            gradients[pixel] + state.class_id);
    }
  }

  const op::LossOperands& op_;
  const float* class_weights_;
  HeadLogits<Access<T>> logits_;
  AnchorFreeTerms weights_;  // of the gradients
};

}  // namespace

template <>
void run(const op::AnchorFreeLoss& op) {
  const op::LossOperands& operands = op.operands;
  const std::vector<CellRange> ranges = cell_ranges_of(grid_of(operands.head));
  std::vector<Sums> partial(ranges.size());
  with_storage(operands.head.levels[0].boxes.dtype, [&]<class T>(T) {
    const Loss<T> loss(op);
    parallel_each(ranges.size(), [&](int task) { partial[task] = loss.over_range(ranges[task]); });
  });
  if (operands.terms == nullptr) return;
  Sums sums{};
  for (const Sums& part : partial)
    sums = {sums.box + part.box, sums.distance + part.distance, sums.classes + part.classes, sums.angle + part.angle};
  const AnchorFreeTerms weights = term_weights(operands.settings, operands.assignment.totals->scores);
  operands.terms[0] = sums.box * weights.box;
  operands.terms[1] = sums.distance * weights.distance;
  operands.terms[2] = sums.classes * weights.classes;
  if (operands.head.extras.task == TaskKind::obb) operands.terms[kDetectionTerms] = sums.angle * weights.angle;
}

}  // namespace yolamp::kernels::cpu
