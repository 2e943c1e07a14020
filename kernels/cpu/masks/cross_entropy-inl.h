// Included once per instruction set, as Highway's foreach_target.h requires.
#if defined(YOLAMP_CPU_CROSS_ENTROPY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef YOLAMP_CPU_CROSS_ENTROPY_INL_H
#undef YOLAMP_CPU_CROSS_ENTROPY_INL_H
#else
#define YOLAMP_CPU_CROSS_ENTROPY_INL_H
#endif

#include "kernels/cpu/simd-inl.h"
//
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace yolamp::kernels::cpu::HWY_NAMESPACE {

// The vector version of anchor_free_class_loss(), in two parts. A logit that is not finite gives a NaN.
template <class D, class V>
HWY_INLINE V probability_of(D d, V logit) {
  return hn::MulAdd(logit, hn::Zero(d), sigmoid(d, logit));
}

// Clamping the exponent avoids subnormal numbers, which are slow.
template <class D, class V>
HWY_INLINE V cross_entropy_of(D d, V logit, V truth) {
  const V tail = hn::Exp(d, hn::Max(hn::Neg(hn::Abs(logit)), hn::Set(d, -60.F)));
  return hn::Add(hn::NegMulAdd(logit, truth, hn::Max(logit, hn::Zero(d))), hn::Log1p(d, tail));
}

}  // namespace yolamp::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
