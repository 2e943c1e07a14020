#include <algorithm>
#include <cmath>

#include "models/graph/architecture.h"
#include "models/plan/schedule.h"
#include "models/weights/initialize.h"
#include "tests/support/support.h"

namespace yolamp::testing {
namespace {

using namespace models;

// The head is on line 3, and `keys` start on line 4.
Graph pose_graph(std::string_view head, std::string_view keys = "") {
  return build_graph(
      {"my.yaml", fmt::format("nc: 2\nbackbone: [[-1, 1, Conv, [16, 3, 2]]]\nhead: [[[-1], 1, {}]]\n{}", head, keys)});
}

TEST(PoseHead, TheKeyOverridesAShapeInTheRow) {
  EXPECT_EQ(pose_graph("Pose, [nc, [4, 2]]").head.task.keypoints, (KeypointShape{4, 2}));
  for (const char* head : {"Pose, [nc, [4, 2]]", "Pose26, [nc, kpt_shape]", "Pose, [nc]"})
    EXPECT_EQ(pose_graph(head, "kpt_shape: [5, 3]").head.task.keypoints, (KeypointShape{5, 3})) << head;
}

TEST(PoseHead, ABadShapeIsRefusedWithItsLine) {
  for (const auto& [shape, cause] : {std::pair{"17", "kpt_shape must be [the number of keypoints, 2]"},
                                     {"[17, 3, 1]", "kpt_shape must be [the number of keypoints, 2]"},
                                     {"[0, 3]", "keypoints in kpt_shape must be from 1 to 13107, and is 0"},
                                     {"[17, 4]", "keypoint in kpt_shape must be from 2 to 3, and is 4"}}) {
    const std::string key = fmt::format("kpt_shape: {}", shape);
    EXPECT_TRUE(fails_with([&] { pose_graph("Pose, [nc, kpt_shape]", key); }, ErrorKind::usage, {"my.yaml:4", cause}));
  }
  EXPECT_TRUE(fails_with([] { pose_graph("Pose, [nc, kpt_shape]"); }, ErrorKind::usage, {"my.yaml", "kpt_shape"}));
}

TEST(PoseHead, TheFlowStartsWithSmallWeightsAndTheUsualBiases) {
  const NamedTensors tensors = fresh_tensors(pose_graph("Pose26, [nc, [4, 2]]"), 0);
  for (const auto& [name, bound] : {std::pair{"s.0.0.weight", 0.01 * std::sqrt(6. / 66)},
                                    {"t.5.2.weight", 0.01 * std::sqrt(6. / 128)},
                                    {"s.3.0.bias", 1 / std::sqrt(2.)},
                                    {"t.3.2.bias", 1 / 8.}}) {
    const auto [least, most] = std::ranges::minmax(tensors.at(fmt::format("model.1.flow_model.{}", name)).values);
    EXPECT_NEAR(std::max(most, -least) / bound, 0.95, 0.05) << name;
  }
  EXPECT_EQ(tensors.at("model.1.flow_model.mask").values, (std::vector<float>{0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0}));
}

TEST(PoseHead, OnlyTrainingRunsTheSigmasAndTheFlow) {
  const Graph graph = pose_graph("Pose26, [nc, [4, 2]]", "end2end: true");
  const ParameterLayout layout(graph, 8);
  for (const Mode mode : {Mode::training, Mode::validation, Mode::inference}) {
    const Schedule schedule = make_schedule(layout, {{1, 32, 32, 3}, mode});
    for (const char* name : {"model.1.cv4_sigma.0", "model.1.one2one_cv4_sigma.0", "model.1.flow_model"}) {
      const auto is_its = [&](const Step& step) { return graph.nodes[step.node].name == name; };
      EXPECT_EQ(std::ranges::any_of(schedule.steps, is_its), mode == Mode::training) << name;
    }
  }
}

}  // namespace
}  // namespace yolamp::testing
