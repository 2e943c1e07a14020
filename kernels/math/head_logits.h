#pragma once

#include "kernels/math/anchor_free_head.h"

namespace yolamp::kernels {

// Where a head's logits lie, for the math that looks up single ones.
struct LogitPlanes {
  struct Plane {
    const void* data;
    int pitch;
  };

  Plane scores[kMaxAnchorFreeLevels];
  Plane extras[kMaxAnchorFreeLevels];
  Plane prototypes;
  int mask_height, mask_width;
};

// `Access` is a backend's way to memory of one dtype. Its read(data, index) gives a float, and its raise(slot, value)
// and add(slot, value) are atomic if need be.
template <class Access>
struct HeadLogits {
  AnchorFreeGrid grid;
  LogitPlanes planes;

  YOLAMP_HOST_DEVICE float score(const Cell& cell, int class_id) const {
    return read(planes.scores[cell.level], grid.pixel_of(cell), class_id);
  }
  YOLAMP_HOST_DEVICE float extra(const Cell& cell, int channel) const {
    return read(planes.extras[cell.level], grid.pixel_of(cell), channel);
  }
  // `pixel` counts through the masks of the whole batch.
  YOLAMP_HOST_DEVICE float prototype(int64_t pixel, int channel) const {
    return read(planes.prototypes, pixel, channel);
  }
  // The logit of the cell's mask at that pixel. Several sums at once let the compiler vectorise it.
  YOLAMP_HOST_DEVICE float mask_logit(const Cell& cell, int64_t pixel) const {
    constexpr int kSums = 4;
    const int channels = grid.extras.channels;
    const int own = grid.pixel_of(cell);
    const auto product = [&](int i) { return read(planes.extras[cell.level], own, i) * prototype(pixel, i); };
    float sums[kSums] = {};
    int first = 0;
    for (; first + kSums <= channels; first += kSums) {
      for (int i = 0; i < kSums; ++i) sums[i] += product(first + i);
    }
    for (; first < channels; ++first) sums[0] += product(first);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  // Writes the cell's row of decoded extras. An oriented box is predicted in its own axes, so this also turns the
  // centre in its row of `predictions` about the cell.
  YOLAMP_HOST_DEVICE void decode_extras(int index, float* predictions, float* extras) const {
    const Cell cell = grid.cell_at(index);
    const float stride = grid.levels[cell.level].stride;
    float* values = extras + int64_t{index} * grid.extras.channels;
    for (int i = 0; i < grid.extras.channels; ++i)
      values[i] = grid.extras.decoded(i, extra(cell, i), cell.x, cell.y, stride);
    if (grid.extras.task != TaskKind::obb) return;
    float* row = predictions + int64_t{index} * (kAnchorFreeFirstClass + grid.classes);
    const float x = centre_of(cell.x) * stride;
    const float y = centre_of(cell.y) * stride;
    const CentreBox turned = with_turned_centre({row[0] - x, row[1] - y, 0, 0}, values[0]);
    row[0] = turned.x + x;
    row[1] = turned.y + y;
  }

 private:
  YOLAMP_HOST_DEVICE static float read(const LogitPlanes::Plane& plane, int64_t pixel, int channel) {
    return Access::read(plane.data, pixel * plane.pitch + channel);
  }
};

}  // namespace yolamp::kernels
