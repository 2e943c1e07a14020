#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "models/export/torch/checkpoint.h"
#include "models/graph/architecture.h"
#include "models/graph/module.h"
#include "models/weights/initialize.h"
#include "models/weights/model.h"
#include "tests/support/support.h"

// What Ultralytics makes of these files is tested in tests/interop/test_pt.py.
namespace yolamp::testing {
namespace {

using namespace models;

class TorchExport : public ::testing::Test {
 protected:
  void expect_round_trip(const ConfigText& architecture) const {
    SCOPED_TRACE(architecture.name);
    const Graph graph = build_graph(architecture, {.classes = 3});
    const Weights weights{
        fresh_tensors(graph, 1), architecture.text, {"no", "it's \"7\"\n", "caf\xC3\xA9"}, InputSpec::square(96)};
    write_torch_checkpoint(path_, graph, weights);
    const Model back = trained_model(read_weights(path_), "x.pt");
    EXPECT_EQ(back.weights.names, weights.names);
    EXPECT_EQ(back.weights.input, InputSpec::square(96));
    for (const auto& [name, tensor] : weights.tensors) EXPECT_TRUE(back.weights.tensors.at(name) == tensor) << name;
    EXPECT_EQ(back.graph.head.kind, graph.head.kind);
    EXPECT_EQ(back.graph.head.task, graph.head.task);
    EXPECT_EQ(describe(back.graph), describe(graph));
  }

  static std::vector<std::string> describe(const Graph& graph) {
    std::vector<std::string> lines;
    lines.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) {
      lines.push_back(
          fmt::format("{} {} {} {} {}", node.name, node.inputs, node.channels.runs, node.stride,
                      node.op->kernel_settings != nullptr ? node.op->kernel_settings(node) : std::vector<float>{}));
    }
    return lines;
  }

  TemporaryFolder folder_;
  std::filesystem::path path_ = folder_ / "x.pt";
};

TEST_F(TorchExport, EachFamilyReadsBackAsTheSameModel) {
  for (const char* name : {"yolov5n", "yolov5n6", "yolov5nu", "yolov8n", "yolov9t", "yolov10n", "yolo11n", "yolo26n"})
    expect_round_trip(find_architecture(name));
}

TEST_F(TorchExport, EachTasksHeadReadsBackAsTheSameModel) {
  for (const char* head : {"OBB, [nc, 1]", "OBB26, [nc]", "Segment, [nc, 12, 48]", "Segment26, [nc]",
                           "Pose, [nc, kpt_shape]", "Pose26, [nc, kpt_shape]"}) {
    for (const auto& [levels, keys] : {std::pair{"1, 2", "end2end: true\nreg_max: 1"}, {"2", "separable_head: true"}}) {
      expect_round_trip(
          {fmt::format("{} and {}", keys, head),
           fmt::format("nc: 3\n{}\nwidth_multiple: 0.25\nkpt_shape: [5, 2]\n"
                       "backbone: [[-1, 1, Conv, [32, 3, 4]], [0, 1, Conv, [64]], [1, 1, Conv, [64, 3, 2]]]\n"
                       "head: [[[{}], 1, {}]]",
                       keys, levels, head)});
    }
  }
}

// A new block that needs a row in models/export/torch/classes.cpp fails here.
TEST_F(TorchExport, EachModuleReadsBackUnderEitherHead) {
  const std::map<std::string_view, std::string> arguments{
      {"Concat", ""},          {"Upsample", "null, 2"},        {"nn.Upsample", "None, 2, nearest"},
      {"ELAN1", "64, 32, 16"}, {"RepNCSPELAN4", "64, 32, 16"}, {"SPPELAN", "64, 16"}};
  for (const auto table : kModuleTables) {
    for (const Module& module : table()) {
      for (const char* head : {"nc", "nc, anchors"}) {
        expect_round_trip(
            {std::string(module.name),
             fmt::format("nc: 3\nanchors: 2\nscales: {{s: [1, 0.5]}}\n"
                         "backbone: [[-1, 1, Conv, [64, 3, 4]], [-1, 2, {}, [{}]]]\n"
                         "head: [[1, 1, Detect, [{}]]]",
                         module.name, arguments.contains(module.name) ? arguments.at(module.name) : "64", head)});
      }
    }
  }
}

TEST_F(TorchExport, TheKeysOfAModelYamlSurvive) {
  for (const char* keys :
       {"sppf_activation: true", "sppf_activation: false", "activation: nn.LeakyReLU(0.1)", "activation: nn.Identity()",
        "channel_multiple: 4", "reg_max: 4\nseparable_head: true", "end2end: true", "end2end: false"}) {
    for (const char* head : {"Detect, [nc]", "v10Detect, [nc]", "Detect, [nc, 2]"}) {
      expect_round_trip(
          {fmt::format("{} and {}", keys, head),
           fmt::format("nc: 3\n{}\nwidth_multiple: 0.5\n"
                       "backbone: [[-1, 1, Conv, [24, 3, 2, None, 1, 1, nn.ReLU()]], [0, 1, SPPF, [32]],\n"
                       "           [-1, 1, SPPF, [32, 3, 2, yes]], [-2, 1, C3, [32, None, 1, 1]]]\n"
                       "head: [[[2, 3], 1, {}]]",
                       keys, head)});
    }
  }
}

}  // namespace
}  // namespace yolamp::testing
