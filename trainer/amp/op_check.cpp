#include "trainer/amp/op_check.h"

#include <algorithm>

#include "trainer/amp/step_rig.h"

namespace yolamp {
namespace {

// Each try runs the op once, and its reference runs once for all of them.
constexpr int kEnginesTried = 4;

// On inputs that the format holds exactly, only the result is rounded, which costs under half a roundoff. Four leave
// room for an engine that rounds an intermediate too.
double error_limit(const Step& step, const ScheduleKey& key) {
  // TF32 has fp16's mantissa, and some engines truncate to it.
  const double rounding =
      4 * (key.precision == DType::f32 ? 2 * unit_roundoff(DType::f16) : unit_roundoff(key.precision));
  if (step.kind != StepKind::convolution || step.convolution.pass != ConvPass::weight_gradient) return rounding;
  // Tensor cores truncate their fp32 sum after every 16 products, which adds up over millions of pixels.
  return rounding +
         std::min(0.02, static_cast<double>(step.convolution.output().pixels()) / 16 * unit_roundoff(DType::f32));
}

struct Comparison {
  double error = 0;
  bool reference_is_sound = true;
};

Comparison compare(Backend& backend, const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                   Buffer<op::Compare::Sums>& buffer) {
  Comparison result;
  for (size_t i = 0; i < actual.size(); ++i) {
    backend.run(op::Compare{actual[i], expected[i], buffer.data()});
    const op::Compare::Sums sums = buffer.get();
    // Every input is noise, so no true result is all zeros.
    if (!std::isfinite(sums.squared_expected) || sums.squared_expected == 0) return {INFINITY, false};
    const double error = std::sqrt(sums.squared_difference / sums.squared_expected);
    result.error = std::isfinite(error) ? std::max(result.error, error) : INFINITY;
  }
  return result;
}

}  // namespace

std::string OpCheck::failure() const {
  if (!std::isfinite(error)) return fmt::format("{} gives NaN or infinity", worst_op);
  return fmt::format("{} is off by {:.2g}, and the limit is {:.2g}", worst_op, error, limit);
}

OpCheck check_ops(Backend& backend, const ParameterLayout& layout, const ScheduleKey& key) {
  StepRig subject(backend, layout, key, key.precision);
  StepRig reference(backend, layout, {key.images, key.mode, DType::f32, false}, key.precision);
  Buffer<op::Compare::Sums> sums(backend, 1);
  OpCheck check;
  for (const size_t index : subject.distinct_steps()) {
    const Step& step = subject.schedule().steps[index];
    const bool is_convolution = step.kind == StepKind::convolution;
    // In fp32 only convolutions differ from the reference. The rest is held to the CPU by the trust check, and so are
    // the two ops whose channels may be unaligned.
    if ((key.precision == DType::f32 && !is_convolution) || step.kind == StepKind::scale_images ||
        step.kind == StepKind::decode)
      continue;
    const std::vector<Tensor> expected = reference.run(index);
    if (expected.empty()) continue;
    OpCheck op{subject.describe(index), 0, error_limit(step, key)};
    for (int tried = 1;; ++tried) {
      const Comparison comparison = compare(backend, subject.run(index), expected, sums);
      if (!comparison.reference_is_sound) {
        fail(ErrorKind::device, "{} gives NaN, infinity or only zeros in strict fp32, so nothing can be held to it",
             op.worst_op);
      }
      op.error = comparison.error;
      if (op.passed() || !is_convolution || tried == kEnginesTried) break;
      Convolution& convolution = backend.convolution(step.convolution);
      const std::string engine = convolution.engine();
      if (!convolution.reject_engine()) break;
      op.rejected_engines.push_back(fmt::format("engine {}, with which {}", engine, op.failure()));
    }
    if (!op.passed()) return {op.worst_op, op.error, op.limit};
    check.rejected_engines.insert(check.rejected_engines.end(), op.rejected_engines.begin(), op.rejected_engines.end());
    if (op.error * check.limit >= check.error * op.limit)
      check = {op.worst_op, op.error, op.limit, check.rejected_engines};
  }
  return check;
}

}  // namespace yolamp
