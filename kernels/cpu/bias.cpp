// The bias of a transposed convolution.
#include "kernels/bias.h"

#include <algorithm>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/bias.cpp"
#include <hwy/foreach_target.h>  // must come before the other Highway headers

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace yolamp::kernels::cpu::HWY_NAMESPACE {
namespace {

void add_bias(const op::AddBias& op) {
  with_vectors(op.tensor.dtype, op.tensor.shape.c, [&]<class D, class T>(D d, T) {
    const Pixels<T> values(op.tensor);
    const float* bias = op.bias;
    for_each_vector(d, op.tensor.shape, [=](int64_t pixel, int c) {
      store(hn::Add(load(d, values[pixel] + c), load(d, bias + c)), d, values[pixel] + c);
    });
  });
}

void bias_gradient(const op::BiasGradient& op) {
  const int channels = op.grad_output.shape.c;
  const int64_t pixels = op.grad_output.shape.pixels();
  const int64_t grain = std::max(pixel_grain(channels), ceil_div<int64_t>(pixels, op::BiasGradient::kMaxStrips));
  with_vectors(op.grad_output.dtype, channels, [&]<class D, class T>(D d, T) {
    parallel_for(pixels, grain, [&, channels](int64_t begin, int64_t end) {
      const Pixels<T> values(op.grad_output);
      float* sums = op.workspace + begin / grain * channels;
      std::fill_n(sums, channels, 0.F);
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        for (int c = 0; c < channels; c += lanes(d))
          store(hn::Add(load(d, sums + c), load(d, values[pixel] + c)), d, sums + c);
      }
    });
  });
  for (int c = 0; c < channels; ++c) {
    double sum = 0;
    for (int64_t strip = 0; strip * grain < pixels; ++strip) sum += op.workspace[strip * channels + c];
    op.grad_bias[c] += static_cast<float>(sum);
  }
}

}  // namespace
}  // namespace yolamp::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace yolamp::kernels::cpu {

HWY_EXPORT(add_bias);
HWY_EXPORT(bias_gradient);

template <>
void run(const op::AddBias& op) {
  HWY_DYNAMIC_DISPATCH(add_bias)(op);
}

template <>
void run(const op::BiasGradient& op) {
  HWY_DYNAMIC_DISPATCH(bias_gradient)(op);
}

}  // namespace yolamp::kernels::cpu
#endif
