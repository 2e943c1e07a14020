#include "trainer/tasks/predicted_mask.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "trainer/tasks/mask_runs.h"

namespace yolamp::tasks {
namespace {

// Along one axis, the image's pixels that lie in a box, and the prototypes' cells that they are interpolated from.
struct MaskAxis {
  MaskAxis(float low, float high, float image_scale, float image_offset, int stride, int side)
      : begin(static_cast<int>(std::ceil(low))),
        end(static_cast<int>(std::ceil(high))),
        scale(double{image_scale} / stride),
        offset(double{image_offset} / stride + scale / 2 - 0.5),
        first_cell(static_cast<int>(std::clamp(std::floor(begin * scale + offset), 0., side - 1.))),
        cells(static_cast<int>(std::clamp(std::ceil((end - 1) * scale + offset), 0., side - 1.)) + 1 - first_cell) {}

  // These count cells from `first_cell`.
  double cell_at(int pixel) const { return std::clamp(pixel * scale + offset - first_cell, 0., cells - 1.); }
  double pixel_at(double cell) const { return (cell + first_cell - offset) / scale; }

  int begin, end;
  double scale, offset;  // cell = pixel * scale + offset
  int first_cell, cells;
};

// One column of cells after another.
std::vector<float> mask_logits(std::span<const float> coefficients, const ImageOutputs& outputs, const MaskAxis& xs,
                               const MaskAxis& ys) {
  constexpr int kLanes = kernels::kChannelAlignment;
  const Shape& shape = outputs.prototype_shape;
  std::vector<float> weights(shape.c);
  std::ranges::copy(coefficients, weights.begin());
  std::vector<float> logits(static_cast<size_t>(xs.cells) * ys.cells);
  for (size_t y = 0; y < static_cast<size_t>(ys.cells); ++y) {
    const float* cell = &outputs.prototypes[((ys.first_cell + y) * shape.w + xs.first_cell) * shape.c];
    for (size_t x = 0; x < static_cast<size_t>(xs.cells); ++x, cell += shape.c) {
      std::array<float, kLanes> sums{};  // separate sums let the compiler vectorise
      for (int first = 0; first < shape.c; first += kLanes) {
#pragma GCC unroll 8
        for (int lane = 0; lane < kLanes; ++lane) sums[lane] += weights[first + lane] * cell[first + lane];
      }
      logits[x * ys.cells + y] = std::reduce(sums.begin(), sums.end());
    }
  }
  return logits;
}

// Between two cells, the logit is linear down a column of pixels. So the runs' ends are solved for, and the time does
// not depend on the image's height.
void add_mask_column(int column, const float* left, const float* right, float share, const MaskAxis& ys,
                     MaskBuilder& mask) {
  const auto logit = [&](int cell) { return left[cell] + share * (right[cell] - left[cell]); };
  // Unlike std::clamp, this gives a number for the NaN of logits that overflowed.
  const auto in_box = [&](double pixel) { return static_cast<int>(std::fmin(std::fmax(pixel, ys.begin), ys.end)); };
  int top = ys.begin;
  float above = logit(0);
  for (int cell = 1; cell < ys.cells; ++cell) {
    const float below = logit(cell);
    if ((above > 0) != (below > 0)) {
      const double zero = ys.pixel_at(cell - 1 + above / (double{above} - below));
      if (below > 0) {
        top = in_box(std::floor(zero) + 1);
      } else {
        mask.add(column, top, in_box(std::ceil(zero)));
      }
    }
    above = below;
  }
  if (above > 0) mask.add(column, top, ys.end);
}

}  // namespace

RunLengthMask predicted_mask(const kernels::BoxCandidate& candidate, const Box& box, const ImageOutputs& outputs,
                             const PlacedImage& image) {
  const data::Placement& placed = image.placement;
  const MaskAxis xs(box.x1, box.x2, placed.scale_x, placed.offset_x, outputs.mask_stride, outputs.prototype_shape.w);
  const MaskAxis ys(box.y1, box.y2, placed.scale_y, placed.offset_y, outputs.mask_stride, outputs.prototype_shape.h);
  MaskBuilder mask(image.size);
  if (xs.end <= xs.begin || ys.end <= ys.begin) return std::move(mask).finish();
  const std::vector<float> logits = mask_logits(outputs.extras_of(candidate), outputs, xs, ys);
  for (int column = xs.begin; column < xs.end; ++column) {
    const double cell = xs.cell_at(column);
    const auto cells_at = [&](double whole) { return &logits[static_cast<size_t>(whole) * ys.cells]; };
    add_mask_column(column, cells_at(std::floor(cell)), cells_at(std::ceil(cell)),
                    static_cast<float>(cell - std::floor(cell)), ys, mask);
  }
  return std::move(mask).finish();
}

}  // namespace yolamp::tasks
