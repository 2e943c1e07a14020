#include "models/export/int8/histogram.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

namespace yolamp::models {
namespace {

struct Bin {
  float value;  // in its middle
  double activated;
  double count;
};

// One end of a range, and the squared error of the values beyond it.
struct RangeEnd {
  float value = 0;
  double clipping = 0;
};

// `bins` have one sign, and lead away from 0.
std::vector<RangeEnd> possible_ends(std::span<const Bin> bins) {
  if (bins.empty()) return {{}};
  // Ends that are nearer to 0 than a thousandth of the largest value are left out, apart from 0 itself.
  constexpr size_t kMostEnds = 320;
  std::vector<RangeEnd> ends;
  const auto add_end = [&](float value, double activated, std::span<const Bin> beyond) {
    RangeEnd& end = ends.emplace_back(RangeEnd{value});
    for (const Bin& bin : beyond) end.clipping += bin.count * (bin.activated - activated) * (bin.activated - activated);
  };
  for (size_t i = bins.size() - std::min(bins.size(), kMostEnds); i < bins.size(); ++i)
    add_end(bins[i].value, bins[i].activated, bins.subspan(i + 1));
  add_end(0, 0, bins);
  return ends;
}

}  // namespace

Quantizer Histogram::best_quantizer(kernels::Activation activation) const {
  std::vector<Bin> negative;
  std::vector<Bin> positive;
  double gain = 0;  // the sum of the factors by which the activation multiplies each value's squared error
  for (uint32_t i = 0; i < counts_.size(); ++i) {
    const auto value = std::bit_cast<float>(i << kDroppedBits | 1U << (kDroppedBits - 1));
    if (counts_[i] == 0 || !std::isfinite(value)) continue;
    const auto count = static_cast<double>(counts_[i]);
    (value < 0 ? negative : positive).push_back({value, kernels::activate(activation, value), count});
    gain += count * std::pow(kernels::activation_slope(activation, value), 2);
  }

  // A layer that is all but 0 still needs a scale that a runtime can multiply and divide by.
  constexpr float kLeastScale = 1e-10F;
  // The rare large values are where the objects are, so clipping them does more harm than its error says.
  constexpr double kClippingWeight = 8;
  Quantizer best;
  double least = std::numeric_limits<double>::infinity();
  const std::vector<RangeEnd> highs = possible_ends(positive);
  for (const RangeEnd& low : possible_ends(negative)) {
    for (const RangeEnd& high : highs) {
      const float scale = std::max((high.value - low.value) / Quantizer::kTopLevel, kLeastScale);
      // Rounding errors are uniform within a step, so their variance is a twelfth of its square.
      const double error = kClippingWeight * (low.clipping + high.clipping) + gain * scale * scale / 12;
      if (error >= least) continue;
      least = error;
      best = {scale, std::abs(std::round(low.value / scale))};
    }
  }
  return best;
}

}  // namespace yolamp::models
