#include "trainer/amp/probe.h"

#include <algorithm>

#include "common/stop.h"

namespace yolamp {

bool step_is_finite(Learner& learner, const LearnerOptions& options, const Input& input) {
  stop::throw_if_requested();
  learner.reset_losses();
  learner.accumulate(input);
  learner.update(idle_update(options));
  return learner.status().skipped_in_a_row == 0 && learner.losses().non_finite_batches == 0;
}

std::optional<Culprit> first_non_finite(Backend& backend, Learner& learner, const Input& input) {
  std::optional<Culprit> culprit;
  learner.drop_gradients();
  learner.accumulate(input, [&](const Step& step, const Binding& binding) {
    for (const Tensor& tensor : binding.outputs(step)) {
      if (culprit || std::ranges::all_of(download_floats(backend, tensor), is_finite)) continue;
      culprit = {binding.parameters.layout().graph().nodes[step.node].name, std::string(step.name())};
    }
  });
  return culprit;
}

}  // namespace yolamp
