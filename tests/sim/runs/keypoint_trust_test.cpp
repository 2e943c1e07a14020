#include "kernels/device.h"
#include "models/graph/architecture.h"
#include "tests/sim/runs/simulated_run.h"
#include "tests/sim/simulation.h"
#include "trainer/amp/trust.h"

namespace yolamp::testing {
namespace {

void check_keypoint_trust(const std::string& model, std::string_view faults) {
  const sim::Simulation simulation(faulty(faults));
  const models::Graph graph = models::build_graph(models::with_keypoints(models::find_architecture(model), {2, 3}));
  amp::check_family_trust(*kernels::open_backend({"0"}), graph);
}

TEST(KeypointTrust, ASoundCardPasses) {
  for (const char* model : {"yolov8n-pose", "yolo26n-pose"}) EXPECT_NO_THROW(check_keypoint_trust(model, "")) << model;
}

TEST(KeypointTrust, ACardThatGetsAKernelWrongIsNotTrusted) {
  for (const auto& [kernel, step] : {std::pair{"keypoint_terms", "keypoint_loss"},
                                     {"pack_flow", "keypoint_loss"},
                                     {"likelihood_gradients", "keypoint_loss"},
                                     {"add_flow_gradients", "keypoint_loss"},
                                     {"likelihood_sums", "the loss of a whole step"},
                                     {"write_keypoint_terms", "the loss of a whole step"}}) {
    const std::string fault = fmt::format("{{kind: zero, kernel: {}}}", kernel);
    EXPECT_TRUE(fails_with([&] { check_keypoint_trust("yolo26n-pose", fault); }, ErrorKind::device,
                           {"cannot be trusted", step}))
        << kernel;
  }
}

}  // namespace
}  // namespace yolamp::testing
