#pragma once

#include "kernels/ops.h"

// The bias of a transposed convolution, whose passes have no operand for it. The rules of kernels/ops.h apply.
namespace yolamp::kernels::op {

// tensor += bias, in every pixel.
struct AddBias {
  Tensor tensor;
  const float* bias = nullptr;
};

// grad_bias += the sum of grad_output over its pixels.
struct BiasGradient {
  static constexpr int kMaxStrips = 512;

  Tensor grad_output;
  float* grad_bias = nullptr;
  float* workspace = nullptr;  // kMaxStrips floats for each channel
};

}  // namespace yolamp::kernels::op
