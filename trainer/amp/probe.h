#pragma once

#include <optional>

#include "trainer/learner.h"

// Steps that are run only to be looked at, on a learner of their own.
namespace yolamp {

// An update that moves nothing, and shows whether the gradients were finite.
inline UpdateSettings idle_update(const LearnerOptions& options) { return {.kind = options.optimizer, .ema_ramp = 1}; }

// Whether a batch's loss, gradients and statistics are all finite.
bool step_is_finite(Learner& learner, const LearnerOptions& options, const Input& input);

struct Culprit {
  std::string layer;  // "model.3.conv"
  std::string op;     // "conv_forward"
};

// The first op of a batch that makes a NaN or an infinity. Slow: it waits for each one.
std::optional<Culprit> first_non_finite(Backend& backend, Learner& learner, const Input& input);

}  // namespace yolamp
