#include "common/random.h"
#include "kernels/device.h"
#include "models/graph/architecture.h"
#include "models/graph/check_graph.h"
#include "tests/sim/runs/simulated_run.h"
#include "tests/sim/simulation.h"
#include "trainer/amp/step_tester.h"
#include "trainer/amp/trust.h"
#include "trainer/step/learner.h"
#include "trainer/step/synthetic_batch.h"

namespace yolamp::testing {
namespace {

void check_mask_trust(std::string_view faults) {
  const sim::Simulation simulation(faulty(faults));
  amp::check_family_trust(*kernels::open_backend({"0"}), models::build_graph(models::find_architecture("yolo26n-seg")));
}

TEST(MaskTrust, ASoundCardPasses) { EXPECT_NO_THROW(check_mask_trust("")); }

TEST(MaskTrust, ACardThatGetsAKernelWrongIsNotTrusted) {
  for (const auto& [kernel, step] : {std::pair{"mask_of_cells", "mask_loss"},
                                     {"mask_of_tiles", "mask_loss"},
                                     {"semantic_dice", "semantic_loss"},
                                     {"write_semantic_term", "the loss of a whole step"}}) {
    const std::string fault = fmt::format("{{kind: zero, kernel: {}}}", kernel);
    EXPECT_TRUE(fails_with([&] { check_mask_trust(fault); }, ErrorKind::device, {"cannot be trusted", step})) << kernel;
  }
}

// YOLO26 assigns cells by their masks' pixels, so one logit near 0 would make two sound backends disagree.
TEST(MaskTrust, NoAssignmentOfItsWholeStepIsANearTie) {
  const auto cpu = kernels::open_cpu_backend(1);
  for (const char* model : {"yolov8n-seg", "yolo26x-seg"}) {
    const models::Graph small =
        models::further_check_graph(models::build_graph(models::find_architecture(model))).value();
    const models::ParameterLayout layout(small, cpu->image_channels());
    const data::Batch batch = step::synthetic_batch(amp::kTrustImages, small.head.classes, small.head.task);
    const auto gradients = [&](uint64_t seed, double nudge) {
      models::NamedTensors tensors = amp::generic_tensors(small, DType::f32);
      Random random{seed};
      for (const models::Parameter& parameter : small.parameters) {
        for (float& value : tensors[parameter.name].values)
          value *= static_cast<float>(1 + random.uniform(-nudge, nudge));
      }
      step::Learner learner(*cpu, layout, step::LearnerState::starting_from(tensors), {.loss = amp::kGenericLoss});
      learner.accumulate(step::input_of(batch));
      return layout.pack(learner.state().gradients, models::ParameterLayout::Array::trainable_values);
    };
    const std::vector<float> exact = gradients(0, 0);
    for (uint64_t seed = 0; seed < 8; ++seed) EXPECT_LT(relative_error(gradients(seed, 2e-5), exact), 1e-3) << model;
  }
}

}  // namespace
}  // namespace yolamp::testing
