#include <algorithm>

#include "kernels/convolution.h"
#include "kernels/math/activation.h"
#include "models/graph/architecture.h"
#include "tests/models/weights/torch_files.h"
#include "tests/models/weights/ultralytics_writer.h"

namespace yolamp::testing::torch_files {
namespace {

using namespace models;

class UltralyticsCheckpoint : public TorchCheckpoint {
 protected:
  Graph graph_of(const Made& made) const {
    return build_graph({"made", read(made.checkpoint()).architecture}, {.from_weights = true});
  }
  ::testing::AssertionResult refuses_model(const Made& made, std::string_view cause) const {
    return fails_with([&] { read(made.checkpoint()); }, ErrorKind::data, {"x.pt", cause});
  }
};

const Node& node_named(const Graph& graph, const std::string& name) {
  return graph.nodes.at(std::ranges::find(graph.nodes, name, &Node::name) - graph.nodes.begin());
}

TEST_F(UltralyticsCheckpoint, GivesTheEmaOfAnInterruptedRun) {
  const Weights weights = read(Made{}.checkpoint());
  EXPECT_EQ(weights.names, (Strings{"no", "02146"}));
  EXPECT_EQ(weights.input, InputSpec::square(320));
  EXPECT_EQ(weights.tensors.size(), 7U * 5 + 2 * 2);  // seven Convs and two layers of logits
  const Graph graph = graph_of({});
  EXPECT_EQ(graph.nodes.at(1).channels.count(), 16);
  EXPECT_EQ(graph.nodes.at(graph.head.outputs.front()).channels.count(), 4);
  EXPECT_EQ(graph.head.kind, HeadKind::anchor_free);
}

TEST_F(UltralyticsCheckpoint, TakesFromTheModulesWhatTheYamlDoesNotTell) {
  EXPECT_TRUE(node_named(graph_of({}), "model.1.cv1.bn").as<kernels::Activation>() == kernels::Activation::identity());
  EXPECT_TRUE(node_named(graph_of({.pool_activation = "SiLU"}), "model.1.cv1.bn").as<kernels::Activation>() ==
              kernels::Activation{});
  EXPECT_EQ(node_named(graph_of({.separable = true}), "model.2.cv3.0.0.0.conv").as<kernels::ConvGeometry>().groups, 16);
  EXPECT_EQ(graph_of({.end_to_end = true}).head.kind, HeadKind::end_to_end);
}

TEST_F(UltralyticsCheckpoint, DropsASecondBranchOnlyIfItsReleaseLeftItUntrained) {
  Made made{.end_to_end = true, .head_attributes = {entry("_end2end", "\x89")}};
  EXPECT_EQ(graph_of(made).head.kind, HeadKind::end_to_end);
  made.train_args.push_back(entry("end2end", "N"));
  EXPECT_EQ(graph_of(made).head.kind, HeadKind::anchor_free);
  EXPECT_EQ(read(made.checkpoint()).tensors, read(Made{}.checkpoint()).tensors);
}

TEST_F(UltralyticsCheckpoint, RefusesOtherTasksAndModulesByName) {
  EXPECT_TRUE(refuses_model({.head_name = "Classify"}, "for classification"));
  EXPECT_TRUE(refuses_model({.head_name = "SemanticSegment"}, "for semantic segmentation"));
  EXPECT_TRUE(refuses_model({.head_name = "Depth"}, "for depth estimation"));
  EXPECT_TRUE(refuses_model({.head_name = "WorldDetect"}, "WorldDetect"));
  EXPECT_TRUE(refuses_model({.pool_name = "AIFI"}, "AIFI"));
  EXPECT_TRUE(refuses_model({.stem = part("GhostConv")}, "model.0 is a module of the class GhostConv"));
  EXPECT_TRUE(refuses_model({.stem = conv({16, 3, 1, 1}, {"Mish"})}, "model.0.act is a module of the class Mish"));
}

TEST_F(UltralyticsCheckpoint, RefusesModulesThatDifferFromTheYaml) {
  const Sizes shape{16, 3, 1, 1};
  EXPECT_TRUE(refuses_model({.stem = conv(shape, {.fused = true})}, "this model is fused"));
  EXPECT_TRUE(refuses_model({.stem = conv(shape, {.epsilon = 1e-5})}, "model.0.bn has an eps of 1e-05"));
  EXPECT_TRUE(refuses_model({.stem = conv(shape, {.stride = 2})}, "model.0.conv has a stride of 2"));
  EXPECT_TRUE(refuses_model({.stem = conv(shape, {"ReLU"})}, "model.0 has the activation nn.ReLU()"));
  EXPECT_TRUE(refuses_model({.stem = conv({12, 3, 1, 1})}, "model.0.conv.weight has the shape 12 x 3 x 1 x 1"));
  EXPECT_TRUE(refuses_model({.stem = sequence({conv(shape)})}, "model.0.0.conv is an extra module"));
  EXPECT_TRUE(refuses_model({.stem = part("Identity")}, "model.0.conv.weight is missing"));
  EXPECT_TRUE(refuses_model({.pool_attributes = {entry("add", "\x88")}}, "model.1 has a shortcut"));
}

TEST_F(UltralyticsCheckpoint, SurvivesMutation) {
  expect_only_data_errors(Made{}.checkpoint(), 300, [&](const std::string& root) { read(root); });
}

}  // namespace
}  // namespace yolamp::testing::torch_files
