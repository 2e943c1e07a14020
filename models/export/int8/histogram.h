#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "kernels/math/activation.h"
#include "models/export/int8/quantizer.h"

namespace yolamp::models {

// Counts floats by their leading bits, so it needs no range in advance. A bin is at most 1/32 of its values wide.
class Histogram {
 public:
  void add(float value) { ++counts_[std::bit_cast<uint32_t>(value) >> kDroppedBits]; }

  // The quantizer whose rounding and clipping leave the least squared error once `activation` has been applied. So it
  // spends no levels on the negative values that SiLU or ReLU take to 0.
  Quantizer best_quantizer(kernels::Activation activation) const;

 private:
  static constexpr int kDroppedBits = 18;

  std::vector<uint64_t> counts_ = std::vector<uint64_t>(size_t{1} << (32 - kDroppedBits));
};

}  // namespace yolamp::models
