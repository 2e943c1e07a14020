// The masks' loss, in two passes that share no output. The first takes a group of cells at a time, for the loss and
// the coefficients' gradient. The second takes a band of rows at a time, for the prototypes' gradient.
#include "kernels/mask_loss.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "kernels/cpu/anchor_free/cell_range.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/masks/cell_groups.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/masks/mask_loss.cpp"
#include <hwy/foreach_target.h>  // must come before the other Highway headers

#include "kernels/cpu/masks/cross_entropy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace yolamp::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int kGroupLanes = lanes(Wide());
constexpr int kBandRows = 4;
static_assert(kGroupLanes <= CellGroup::kMaxCells);

struct Matrix {
  const float* data;
  int64_t row_step, column_step;
};

// output += left x right, where `right` has `depth` rows. Its rows and those of `output` are one vector wide, and lie
// `pitch` apart. Four rows at a time share each load of `right`.
template <class D>
HWY_INLINE void add_product(D d, Matrix left, const float* right, int rows, int depth, int64_t pitch, float* output) {
  const auto factor = [&](int row, int k) { return hn::Set(d, left.data[row * left.row_step + k * left.column_step]); };
  int row = 0;
  for (; row + 4 <= rows; row += 4) {
    float* out = output + row * pitch;
    auto first = load(d, out);
    auto second = load(d, out + pitch);
    auto third = load(d, out + 2 * pitch);
    auto fourth = load(d, out + 3 * pitch);
    for (int k = 0; k < depth; ++k) {
      const auto values = load(d, right + k * pitch);
      first = hn::MulAdd(factor(row, k), values, first);
      second = hn::MulAdd(factor(row + 1, k), values, second);
      third = hn::MulAdd(factor(row + 2, k), values, third);
      fourth = hn::MulAdd(factor(row + 3, k), values, fourth);
    }
    store(first, d, out);
    store(second, d, out + pitch);
    store(third, d, out + 2 * pitch);
    store(fourth, d, out + 3 * pitch);
  }
  for (; row < rows; ++row) {
    auto sum = load(d, output + row * pitch);
    for (int k = 0; k < depth; ++k) sum = hn::MulAdd(factor(row, k), load(d, right + k * pitch), sum);
    store(sum, d, output + row * pitch);
  }
}

// `count` is a multiple of kChannelAlignment.
template <class From, class To>
HWY_INLINE void copy_values(const From* source, int64_t count, To* destination) {
  const Narrow d;
  for (int64_t i = 0; i < count; i += lanes(d)) store(load(d, source + i), d, destination + i);
}

// Computes the masks of one group of cells, a row of its window at a time. Each lane of a vector is one cell.
template <class T>
class GroupMasks {
 public:
  GroupMasks(const op::LossOperands& op, const AnchorFreeGrid& grid, const CellGroup& group)
      : op_(op),
        grid_(grid),
        group_(group),
        channels_(op.head.prototypes.shape.c),
        width_(group.target.window.across.count),
        weight_(mask_term_weight(op.settings, *op.assignment.totals) * op.gradient_scale().value() *
                group.target.weight),
        by_cell_(int64_t{group.count} * channels_),
        by_channel_(int64_t{channels_} * kGroupLanes),
        prototypes_(int64_t{width_} * channels_),
        slopes_(int64_t{width_} * kGroupLanes) {
    for (int lane = 0; lane < group.count; ++lane) {
      const T* coefficients = values_of(lane, &op::AnchorFreeLevel::extras);
      for (int c = 0; c < channels_; ++c)
        by_cell_[lane * channels_ + c] = by_channel_[c * kGroupLanes + lane] = read(coefficients + c);
    }
  }

  // Returns the sum of the cells' losses, and writes their coefficients' gradients if the head has those.
  double loss_and_coefficient_gradients() {
    const bool has_gradients = static_cast<bool>(op_.head.levels[0].grad_extras);
    const CellSpan& rows = group_.target.window.down;
    std::vector<float> sums(by_channel_.size());
    double loss = 0;
    for (int y = rows.first; y < rows.first + rows.count; ++y) {
      loss += compute_row<true>(y);
      if (has_gradients)
        add_product(Wide(), {prototypes_.data(), 1, channels_}, slopes_.data(), channels_, width_, kGroupLanes,
                    sums.data());
    }
    for (int lane = 0; has_gradients && lane < group_.count; ++lane) {
      T* gradients = values_of(lane, &op::AnchorFreeLevel::grad_extras);
      for (int c = 0; c < channels_; ++c) write(sums[c * kGroupLanes + lane], gradients + c);
    }
    return loss * group_.target.weight;
  }

  // `row` holds the gradient of the prototypes' whole row `y`.
  void add_prototype_gradients(int y, float* row) {
    compute_row<false>(y);
    float* first = row + int64_t{group_.target.window.across.first} * channels_;
    with_vectors(DType::f32, channels_, [&](auto d, auto /*storage*/) {
      for (int c = 0; c < channels_; c += lanes(d))
        add_product(d, {slopes_.data(), kGroupLanes, 1}, &by_cell_[c], width_, group_.count, channels_, first + c);
    });
  }

 private:
  T* values_of(int lane, Tensor op::AnchorFreeLevel::*tensor) const {
    const Cell cell = grid_.cell_at(group_.cells[lane]);
    return Pixels<T>(op_.head.levels[cell.level].*tensor)[grid_.pixel_of(cell)];
  }

  // Fills prototypes_ and slopes_. With kWithLoss, it returns the row's sum of the cross-entropies.
  template <bool kWithLoss>
  float compute_row(int y) {
    const Wide d;
    const Shape& masks = op_.head.prototypes.shape;
    const int64_t first = (int64_t{group_.image} * masks.h + y) * masks.w + group_.target.window.across.first;
    copy_values(Pixels<T>(op_.head.prototypes)[first], std::ssize(prototypes_), prototypes_.data());
    std::ranges::fill(slopes_, 0.F);
    float* values = slopes_.data();
    add_product(d, {prototypes_.data(), channels_, 1}, by_channel_.data(), width_, channels_, kGroupLanes, values);

    const MaskOwner* owners = op_.targets.mask_owners + first;
    const MaskOwner own = group_.target.owner;
    const auto weight = hn::Set(d, weight_);
    auto losses = hn::Zero(d);
    for (int x = 0; x < width_; ++x, values += kGroupLanes) {
      const auto logits = load(d, values);
      const auto truth = hn::Set(d, static_cast<float>(owners[x] == own));
      if constexpr (kWithLoss) losses = hn::Add(losses, cross_entropy_of(d, logits, truth));
      store(hn::Mul(hn::Sub(probability_of(d, logits), truth), weight), d, values);
    }
    return hn::GetLane(hn::SumOfLanes(d, hn::IfThenElseZero(hn::FirstN(d, group_.count), losses)));
  }

  const op::LossOperands& op_;
  const AnchorFreeGrid& grid_;
  const CellGroup& group_;
  int channels_;
  int width_;
  float weight_;                   // of a pixel's gradient
  std::vector<float> by_cell_;     // the coefficients, as (cell, channel)
  std::vector<float> by_channel_;  // and as (channel, lane)
  std::vector<float> prototypes_;  // of the current row, as (x, channel)
  std::vector<float> slopes_;      // the gradients of its logits, as (x, lane)
};

template <class T>
void write_band(const op::MaskLoss& op, const AnchorFreeGrid& grid, std::span<const CellGroup> groups, int image,
                int top) {
  const Shape& masks = op.grad_prototypes.shape;
  const int bottom = std::min(top + kBandRows, masks.h);
  const int64_t row_size = int64_t{masks.w} * masks.c;
  std::vector<float> sums((bottom - top) * row_size);
  for (const CellGroup& group : std::ranges::equal_range(groups, image, {}, &CellGroup::image)) {
    const CellSpan& rows = group.target.window.down;
    const int begin = std::max(top, rows.first);
    const int end = std::min(bottom, rows.first + rows.count);
    if (begin >= end) continue;
    GroupMasks<T> own(op.operands, grid, group);
    for (int y = begin; y < end; ++y) own.add_prototype_gradients(y, &sums[(y - top) * row_size]);
  }
  copy_values(sums.data(), std::ssize(sums), Pixels<T>(op.grad_prototypes)[(int64_t{image} * masks.h + top) * masks.w]);
}

void mask_loss(const op::MaskLoss& op) {
  const op::LossOperands& operands = op.operands;
  const AnchorFreeGrid grid = grid_of(operands.head);
  const std::vector<CellGroup> groups = cell_groups_of(operands, kGroupLanes);
  std::vector<double> losses(groups.size());
  with_storage(operands.head.prototypes.dtype, [&]<class T>(T) {
    const std::vector<CellRange> ranges = cell_ranges_of(grid);
    parallel_each(ranges.size(), [&](int task) {
      const CellRange& range = ranges[task];
      if (const Pixels<T> gradients(operands.head.levels[range.level].grad_extras); gradients)
        std::fill(gradients[range.begin], gradients[range.end], T{});
    });
    parallel_each(groups.size(), [&](int task) {
      losses[task] = GroupMasks<T>(operands, grid, groups[task]).loss_and_coefficient_gradients();
    });
    if (!op.grad_prototypes) return;
    const int bands = ceil_div(op.grad_prototypes.shape.h, kBandRows);
    parallel_each(static_cast<size_t>(grid.images) * bands,
                  [&](int task) { write_band<T>(op, grid, groups, task / bands, task % bands * kBandRows); });
  });
  if (operands.terms == nullptr) return;
  operands.terms[kMaskTerm] = std::accumulate(losses.begin(), losses.end(), 0.) *
                              mask_term_weight(operands.settings, *operands.assignment.totals);
}

}  // namespace
}  // namespace yolamp::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace yolamp::kernels::cpu {

HWY_EXPORT(mask_loss);

template <>
void run(const op::MaskLoss& op) {
  validate(op);
  HWY_DYNAMIC_DISPATCH(mask_loss)(op);
}

}  // namespace yolamp::kernels::cpu
#endif
