#include "kernels/gpu/ops/anchor_free_level.cuh"
#include "kernels/gpu/ops/reduce.cuh"

// class_term goes over every class logit, and box_terms and angle_term fill in the cells that have a target. Each
// leaves a partial sum for every block, and write_terms adds those up.
namespace yolamp::kernels::gpu {
namespace {

template <class T>
__device__ AnchorFreeTerms gradient_weights(const AssignedHead<T>& head) {
  return term_weights(head.settings, head.assignment.totals->scores, head.scale.value());
}

template <class T>
__global__ void class_term(AssignedHead<T> head, int level, Extent extent, const float* class_weights,
                           Pair<double>* partials) {
  const AnchorFreeGrid& grid = head.logits.grid;
  const AnchorFreeViews<T> views = head.views.levels[level];
  const int channel = own_column() * kLanes<T>;
  const float weight = gradient_weights(head).classes;
  Pack<T> by_class;
#pragma unroll
  for (int i = 0; i < kLanes<T>; ++i)
    by_class[i] = class_weights != nullptr && channel + i < grid.classes ? class_weights[channel + i] : 1;
  float sum = 0;
  for (unsigned pixel = first_pixel(); pixel < extent.pixels && channel < extent.channels; pixel += pixel_step()) {
    const CellState& state = head.assignment.cells[grid.index_of(level, static_cast<int>(pixel))];
    const int scored_lane = state.class_id - channel;
    const float score = state.score;
    const Pack<T> logits = views.scores.read(pixel, channel);
    Pack<T> gradient{};
    float part = 0;
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) {
      if (channel + i >= grid.classes) continue;
      const ValueAndSlope loss = anchor_free_class_loss(logits[i], i == scored_lane ? score : 0);
      part += loss.value * by_class[i];
      gradient[i] = loss.slope * weight * by_class[i];
    }
    sum += part;
    if (views.grad_scores.data != nullptr) views.grad_scores.write(pixel, channel, gradient);
  }
  const Pair<double> total = sum_over_block({sum, 0});
  if (thread_in_block() == 0) partials[block_in_grid()] = total;
}

template <class T>
__device__ MatchedCell match_at(const AssignedHead<T>& head, int index) {
  const CellState& state = head.assignment.cells[index];
  return matched_cell(head.logits, head.logits.grid.cell_at(index), head.assignment.predicted[index],
                      head.targets.rows[state.target], state.score);
}

// A thread takes one side of one cell. The gradients start as zeros.
template <class T>
__global__ void box_terms(AssignedHead<T> head, Pair<double>* partials) {
  const AnchorFreeGrid& grid = head.logits.grid;
  const AnchorFreeTerms weights = gradient_weights(head);
  Pair<double> sums{};
  for (int64_t item = first_item(); item < static_cast<int64_t>(grid.cells()) * kSides; item += item_step()) {
    const auto index = static_cast<int>(item / kSides);
    const auto side = static_cast<int>(item % kSides);
    const CellState& state = head.assignment.cells[index];
    if (!(state.score > 0)) continue;
    const Cell cell = grid.cell_at(index);
    const AnchorFreeViews<T>& views = head.views.levels[cell.level];
    const T* logits = views.boxes.at(grid.pixel_of(cell), side * grid.bins);
    T* gradient =
        views.grad_boxes.data != nullptr ? views.grad_boxes.at(grid.pixel_of(cell), side * grid.bins) : nullptr;
    const MatchedCell match = match_at(head, index);
    if (side == 0) sums.first += match.score * match.box.value;
    sums.second += match.side_loss(
        side, grid.bins, [&](int bin) { return widen(logits[bin]); }, weights,
        [&](int bin, float value) {
          if (gradient != nullptr) narrow(value, gradient[bin]);
        });
  }
  const Pair<double> total = sum_over_block(sums);
  if (threadIdx.x == 0) partials[block_in_grid()] = total;
}

// A thread takes one cell. The gradients start as zeros.
template <class T>
__global__ void angle_term(AssignedHead<T> head, Pair<double>* partials) {
  const AnchorFreeGrid& grid = head.logits.grid;
  const AnchorFreeTerms weights = gradient_weights(head);
  double sum = 0;
  for (int64_t item = first_item(); item < grid.cells(); item += item_step()) {
    const auto index = static_cast<int>(item);
    if (!(head.assignment.cells[index].score > 0)) continue;
    const MatchedCell match = match_at(head, index);
    sum += match.score * match.angle.value;
    const Cell cell = grid.cell_at(index);
    const View<T>& gradients = head.views.levels[cell.level].grad_extras;
    if (gradients.data != nullptr) narrow(match.angle_gradient(weights), *gradients.at(grid.pixel_of(cell), 0));
  }
  const Pair<double> total = sum_over_block({sum, 0});
  if (threadIdx.x == 0) partials[block_in_grid()] = total;
}

// How many partial sums each kind of kernel leaves, in this order.
struct PartialCounts {
  int classes, boxes, angles;
};

__global__ void write_terms(const Pair<double>* partials, PartialCounts counts, LossSettings settings,
                            const AssignmentTotals* totals, double* terms) {
  const Pair<double> classes = sum_partials(partials, counts.classes);
  const Pair<double> boxes = sum_partials(partials + counts.classes, counts.boxes);
  const Pair<double> angles = sum_partials(partials + counts.classes + counts.boxes, counts.angles);
  if (threadIdx.x != 0) return;
  const AnchorFreeTerms weights = term_weights(settings, totals->scores);
  terms[0] = boxes.first * weights.box;
  terms[1] = boxes.second * weights.distance;
  terms[2] = classes.first * weights.classes;
  if (counts.angles > 0) terms[kDetectionTerms] = angles.first * weights.angle;
}

template <class T>
void launch_loss(Stream& stream, const op::LossOperands& op, const float* class_weights) {
  const AssignedHead<T> head = assigned_head<T>(op);
  const AnchorFreeGrid& grid = head.logits.grid;
  const Grid by_side = flat_grid(stream, int64_t{grid.cells()} * kSides);
  const Grid by_cell = flat_grid(stream, grid.cells());
  PartialCounts counts{0, blocks_of(by_side), grid.extras.task == TaskKind::obb ? blocks_of(by_cell) : 0};
  for (const op::AnchorFreeLevel& level : op.head.levels) counts.classes += blocks_of(pixel_grid(stream, level.scores));
  auto* const partials = static_cast<Pair<double>*>(
      stream.scratch((counts.classes + counts.boxes + counts.angles) * sizeof(Pair<double>)));

  Pair<double>* next = partials;
  for (int index = 0; index < grid.level_count; ++index) {
    const op::AnchorFreeLevel& level = op.head.levels[index];
    const Grid by_pack = pixel_grid(stream, level.scores);
    launch(stream, "class_term", class_term<T>, by_pack, head, index, extent_of(level.scores), class_weights, next);
    next += blocks_of(by_pack);
    for (const Tensor& gradient : {level.grad_boxes, level.grad_extras}) {
      if (gradient) stream.fill(gradient.data, 0, gradient.shape.elements() * sizeof(T));
    }
  }
  launch(stream, "box_terms", box_terms<T>, by_side, head, next);
  if (counts.angles > 0) launch(stream, "angle_term", angle_term<T>, by_cell, head, next + counts.boxes);
  if (op.terms == nullptr) return;
  launch(stream, "write_terms", write_terms, flat_grid(stream, 1), partials, counts, op.settings, op.assignment.totals,
         op.terms);
}

}  // namespace

template <>
void enqueue(Stream& stream, const op::AnchorFreeLoss& op) {
  with_type(op.operands.head.levels.at(0).boxes.dtype,
            [&]<class T>(T) { launch_loss<T>(stream, op.operands, op.class_weights); });
}

}  // namespace yolamp::kernels::gpu
