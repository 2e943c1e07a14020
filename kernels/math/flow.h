#pragma once

#include "kernels/math/host_device.h"
#include "kernels/tensor.h"

// A RealNVP flow (Dinh et al., 2017): a learned density on the plane. Each coupling keeps one coordinate of a point,
// and shifts and scales the other by what two small nets make of the first. The result is standard normal.
namespace yolamp::kernels {

constexpr int kFlowCouplings = 6;
constexpr int kFlowNets = 2 * kFlowCouplings;
constexpr int kFlowLayers = 3;  // of a net: Linear, SiLU, Linear, SiLU, Linear
constexpr int kFlowWidth = 64;
constexpr int kFlowTile = 64;  // how many points pass through a net together

YOLAMP_HOST_DEVICE int scale_net(int coupling) { return 2 * coupling; }
YOLAMP_HOST_DEVICE int shift_net(int coupling) { return 2 * coupling + 1; }
YOLAMP_HOST_DEVICE int changed_axis(int coupling) { return coupling % 2; }

// A net's layers map two values to two, but a coupling gives it one and takes one. These are the offsets of the
// parameters that then count, in one packed array.
struct PackedNet {
  static constexpr int kHidden = 0;  // (output, input)
  static constexpr int kInput = kFlowWidth * kFlowWidth;
  static constexpr int kInputBias = kInput + kFlowWidth;
  static constexpr int kHiddenBias = kInputBias + kFlowWidth;
  static constexpr int kOutput = kHiddenBias + kFlowWidth;
  static constexpr int kOutputBias = kOutput + kFlowWidth;
  static constexpr int kCount = kOutputBias + 1;
  static constexpr int kPitch = kOutputBias + 16;  // from one net to the next, which keeps vectors aligned
};

constexpr int kPackedFlowFloats = kFlowNets * PackedNet::kPitch;

struct FlowParameter {
  const float* value;
  float* gradient;  // null if it is frozen
};

// The flow as a model holds it, in fp32. A weight is (output, input), with both padded as channels are.
struct Flow {
  struct Layer {
    FlowParameter weight, bias;
  };

  Layer layers[kFlowNets][kFlowLayers];

  // The single number that has this index in a PackedNet.
  YOLAMP_HOST_DEVICE FlowParameter element(int net, int index) const {
    const auto at = [](const FlowParameter& array, int offset) {
      return FlowParameter{array.value + offset, array.gradient != nullptr ? array.gradient + offset : nullptr};
    };
    const int changed = changed_axis(net / 2);
    const int unit = index % kFlowWidth;
    if (index < PackedNet::kInput) return at(layers[net][1].weight, index);
    if (index < PackedNet::kInputBias) return at(layers[net][0].weight, unit * kChannelAlignment + 1 - changed);
    if (index < PackedNet::kHiddenBias) return at(layers[net][0].bias, unit);
    if (index < PackedNet::kOutput) return at(layers[net][1].bias, unit);
    if (index < PackedNet::kOutputBias) return at(layers[net][2].weight, changed * kFlowWidth + unit);
    return at(layers[net][2].bias, changed);
  }
};

// What the nets' kernels read. The forward pass takes the hidden layer's weights as (input, output).
struct PackedFlow {
  float nets[kFlowNets][PackedNet::kPitch];
  float transposed[kFlowNets][kFlowWidth * kFlowWidth];

  YOLAMP_HOST_DEVICE void pack(const Flow& flow, int net, int index) {
    const float value = *flow.element(net, index).value;
    nets[net][index] = value;
    if (index < PackedNet::kInput) transposed[net][index % kFlowWidth * kFlowWidth + index / kFlowWidth] = value;
  }
};

// A point on its way through the couplings, from the last to the first. They change y and x in turn, so step n reads
// values[n + 1] and turns values[n] into values[n + 2].
struct FlowPoint {
  static constexpr int kValues = kFlowCouplings + 2;

  float values[kValues];
  float log_scales[kFlowCouplings];
  float weight;           // of its surprisal in the loss; 0 in the unused end of a tile
  float slopes[kValues];  // the loss's derivatives by the values

  YOLAMP_HOST_DEVICE static int place_of(int axis) { return 1 - axis; }

  // Minus the logarithm of the density at the point.
  YOLAMP_HOST_DEVICE float surprisal() const {
    constexpr float kLogTwoPi = 1.83787707F;
    float sum = kLogTwoPi + (values[kValues - 2] * values[kValues - 2] + values[kValues - 1] * values[kValues - 1]) / 2;
    for (const float log_scale : log_scales) sum += log_scale;
    return sum;
  }
};

// A `Tile` holds kFlowTile points, and is a backend's way to run a net on all of them:
//   each(visit) calls visit(point).
//   forward(net, place, take) gives the net each point's values[place], and calls take(point, output).
//   backward(net, place, slope) adds to slopes[place] and to the net's gradient, where slope(point) is the loss's
//   derivative by the net's output.
template <class Tile>
YOLAMP_HOST_DEVICE void flow_forward(Tile& tile) {
  for (int n = 0; n < kFlowCouplings; ++n) {
    const int coupling = kFlowCouplings - 1 - n;
    tile.forward(scale_net(coupling), n + 1, [n](FlowPoint& point, float raw) { point.log_scales[n] = tanhf(raw); });
    tile.forward(shift_net(coupling), n + 1, [n](FlowPoint& point, float shift) {
      point.values[n + 2] = (point.values[n] - shift) * expf(-point.log_scales[n]);
    });
  }
}

// Follows flow_forward(), and differentiates the sum of each point's weight x its surprisal.
template <class Tile>
YOLAMP_HOST_DEVICE void flow_backward(Tile& tile) {
  tile.each([](FlowPoint& point) {
    for (int i = kFlowCouplings; i < FlowPoint::kValues; ++i) point.slopes[i] = point.weight * point.values[i];
  });
  for (int n = kFlowCouplings - 1; n >= 0; --n) {
    const int coupling = kFlowCouplings - 1 - n;
    tile.each([n](FlowPoint& point) { point.slopes[n] = point.slopes[n + 2] * expf(-point.log_scales[n]); });
    tile.backward(shift_net(coupling), n + 1, [n](const FlowPoint& point) { return -point.slopes[n]; });
    tile.backward(scale_net(coupling), n + 1, [n](const FlowPoint& point) {
      const float log_scale = point.log_scales[n];
      return (point.weight - point.slopes[n + 2] * point.values[n + 2]) * (1 - log_scale * log_scale);
    });
  }
}

}  // namespace yolamp::kernels
