// The flow's nets on one tile of points. A row of a matrix is a point, and vectors run along its units.
#include "kernels/cpu/keypoints/flow_tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/keypoints/flow_tile.cpp"
#include <hwy/foreach_target.h>  // must come before the other Highway headers

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace yolamp::kernels::cpu::HWY_NAMESPACE {
namespace {

static_assert(kFlowTile == kFlowWidth, "every product is of square matrices");
constexpr int kSide = kFlowWidth;
constexpr int kStep = lanes(Wide());
using Vector = hn::Vec<Wide>;

struct Square {
  alignas(64) float values[kSide * kSide];

  float* at(int row, int column) { return &values[row * kSide + column]; }
};

// Calls take(row, column, vector) for the product of `first`, or of its transpose, and `second`.
template <bool kTransposed, class Take>
void multiply(const float* first, const float* second, Take take) {
  constexpr int kRows = 4;
  constexpr int kVectors = kStep == 16 ? 4 : 2;  // as many sums as the registers hold
  const Wide d;
  for (int row = 0; row < kSide; row += kRows) {
    for (int column = 0; column < kSide; column += kVectors * kStep) {
      Vector sums[kRows * kVectors];
#pragma GCC unroll 16
      for (Vector& sum : sums) sum = hn::Zero(d);
      for (int k = 0; k < kSide; ++k) {
#pragma GCC unroll 16
        for (int i = 0; i < kRows * kVectors; ++i) {
          const int own = row + i / kVectors;
          const int at = k * kSide + column + i % kVectors * kStep;
          sums[i] = hn::MulAdd(hn::Set(d, first[kTransposed ? k * kSide + own : own * kSide + k]), load(d, second + at),
                               sums[i]);
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < kRows * kVectors; ++i) take(row + i / kVectors, column + i % kVectors * kStep, sums[i]);
    }
  }
}

void add_to(float* sums, Vector values) { store(hn::Add(load(Wide(), sums), values), Wide(), sums); }

// The first layer, before its activation.
Vector input_layer(const float* net, float input, int unit) {
  const Wide d;
  return hn::MulAdd(hn::Set(d, input), load(d, net + PackedNet::kInput + unit),
                    load(d, net + PackedNet::kInputBias + unit));
}

// Writes the first layer after its activation, and the second before it.
void hidden_layers(const PackedFlow& flow, int index, const TileValues& inputs, Square& first, Square& second) {
  const Wide d;
  const float* net = flow.nets[index];
  for (int point = 0; point < kSide; ++point) {
    for (int unit = 0; unit < kSide; unit += kStep)
      store(activated(d, {}, input_layer(net, inputs[point], unit)), d, first.at(point, unit));
  }
  multiply<false>(first.values, flow.transposed[index], [&](int point, int unit, Vector sum) {
    store(hn::Add(sum, load(d, net + PackedNet::kHiddenBias + unit)), d, second.at(point, unit));
  });
}

TileValues forward_tile(const PackedFlow& flow, int index, const TileValues& inputs) {
  const Wide d;
  const float* net = flow.nets[index];
  Square first;
  Square second;
  hidden_layers(flow, index, inputs, first, second);
  TileValues outputs{};
  for (int point = 0; point < kSide; ++point) {
    Vector sum = hn::Zero(d);
    for (int unit = 0; unit < kSide; unit += kStep)
      sum =
          hn::MulAdd(activated(d, {}, load(d, second.at(point, unit))), load(d, net + PackedNet::kOutput + unit), sum);
    outputs[point] = hn::GetLane(hn::SumOfLanes(d, sum)) + net[PackedNet::kOutputBias];
  }
  return outputs;
}

// Each layer's gradient overwrites its values.
TileValues backward_tile(const PackedFlow& flow, int index, const TileValues& inputs, const TileValues& slopes,
                         float* gradient) {
  const Wide d;
  const float* net = flow.nets[index];
  Square first;
  Square second;
  hidden_layers(flow, index, inputs, first, second);
  for (int point = 0; point < kSide; ++point) {
    gradient[PackedNet::kOutputBias] += slopes[point];
    const Vector slope = hn::Set(d, slopes[point]);
    for (int unit = 0; unit < kSide; unit += kStep) {
      const Vector z = load(d, second.at(point, unit));
      const Vector own = hn::Mul(hn::Mul(slope, load(d, net + PackedNet::kOutput + unit)), slope_at(d, {}, z));
      add_to(gradient + PackedNet::kOutput + unit, hn::Mul(slope, activated(d, {}, z)));
      add_to(gradient + PackedNet::kHiddenBias + unit, own);
      store(own, d, second.at(point, unit));
    }
  }
  multiply<true>(second.values, first.values, [&](int output, int input, Vector sum) {
    add_to(&gradient[PackedNet::kHidden + output * kSide + input], sum);
  });
  multiply<false>(second.values, net + PackedNet::kHidden,
                  [&](int point, int unit, Vector sum) { store(sum, d, first.at(point, unit)); });
  TileValues by_input{};
  for (int point = 0; point < kSide; ++point) {
    Vector sum = hn::Zero(d);
    for (int unit = 0; unit < kSide; unit += kStep) {
      const Vector own =
          hn::Mul(load(d, first.at(point, unit)), slope_at(d, {}, input_layer(net, inputs[point], unit)));
      add_to(gradient + PackedNet::kInput + unit, hn::Mul(own, hn::Set(d, inputs[point])));
      add_to(gradient + PackedNet::kInputBias + unit, own);
      sum = hn::MulAdd(own, load(d, net + PackedNet::kInput + unit), sum);
    }
    by_input[point] = hn::GetLane(hn::SumOfLanes(d, sum));
  }
  return by_input;
}

}  // namespace
}  // namespace yolamp::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace yolamp::kernels::cpu {

HWY_EXPORT(forward_tile);
HWY_EXPORT(backward_tile);

TileValues net_forward(const PackedFlow& flow, int net, const TileValues& inputs) {
  return HWY_DYNAMIC_DISPATCH(forward_tile)(flow, net, inputs);
}

TileValues net_backward(const PackedFlow& flow, int net, const TileValues& inputs, const TileValues& slopes,
                        float* gradient) {
  return HWY_DYNAMIC_DISPATCH(backward_tile)(flow, net, inputs, slopes, gradient);
}

}  // namespace yolamp::kernels::cpu
#endif
