#pragma once

#include <array>

#include "kernels/math/flow.h"

namespace yolamp::kernels::cpu {

using TileValues = std::array<float, kFlowTile>;

TileValues net_forward(const PackedFlow& flow, int net, const TileValues& inputs);
// Returns the derivatives by the inputs, given those by the outputs. Adds to `gradient`, which is a PackedNet.
TileValues net_backward(const PackedFlow& flow, int net, const TileValues& inputs, const TileValues& slopes,
                        float* gradient);

// The Tile of kernels/math/flow.h, which one thread works on.
struct FlowTile {
  const PackedFlow& flow;
  float* gradients;  // a PackedNet for each net
  std::array<FlowPoint, kFlowTile> points{};

  template <class Visit>
  void each(Visit visit) {
    for (FlowPoint& point : points) visit(point);
  }

  template <class Take>
  void forward(int net, int place, Take take) {
    const TileValues outputs = net_forward(flow, net, values_at(place));
    for (int i = 0; i < kFlowTile; ++i) take(points[i], outputs[i]);
  }

  template <class Slope>
  void backward(int net, int place, Slope slope) {
    const TileValues slopes =
        net_backward(flow, net, values_at(place), collect(slope), gradients + int64_t{net} * PackedNet::kPitch);
    for (int i = 0; i < kFlowTile; ++i) points[i].slopes[place] += slopes[i];
  }

 private:
  template <class Get>
  TileValues collect(Get get) const {
    TileValues values{};
    for (int i = 0; i < kFlowTile; ++i) values[i] = get(points[i]);
    return values;
  }
  TileValues values_at(int place) const {
    return collect([place](const FlowPoint& point) { return point.values[place]; });
  }
};

}  // namespace yolamp::kernels::cpu
