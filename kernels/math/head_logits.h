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

// Consecutive channels that start at a multiple of their count, and so can be loaded together.
struct ChannelPack {
  static constexpr int kCount = 8;

  float values[kCount];
};

// `Access` is a backend's way to memory of one dtype. Its read(data, index) gives a float and its read_pack() a
// ChannelPack. Its raise(slot, value) and add(slot, value) are atomic if need be.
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
  // The logit of the cell's mask at `pixel`, which counts through the whole batch. The padding of both factors holds
  // zeros. Every backend sums in this order, so that they agree on the sign.
  YOLAMP_HOST_DEVICE float mask_logit(const Cell& cell, int64_t pixel) const {
    const LogitPlanes::Plane& coefficients = planes.extras[cell.level];
    const int64_t own = grid.pixel_of(cell);
    float sums[ChannelPack::kCount] = {};
    for (int first = 0; first < grid.extras.channels; first += ChannelPack::kCount) {
      const ChannelPack weights = Access::read_pack(coefficients.data, own * coefficients.pitch + first);
      const ChannelPack values = Access::read_pack(planes.prototypes.data, pixel * planes.prototypes.pitch + first);
      for (int i = 0; i < ChannelPack::kCount; ++i) sums[i] += weights.values[i] * values.values[i];
    }
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]));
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
