#include "models/export/export.h"

#include <algorithm>

#include "common/files.h"
#include "common/random.h"
#include "kernels/device.h"
#include "models/graph/architecture.h"
#include "models/weights/initialize.h"
#include "tests/support/support.h"

namespace yolamp::testing {
namespace {

using namespace models;

// Every kind of node, padded runs of channels, two heads of attention, groups and dilation.
// Each model is shallow enough for a fault in any layer to show in its output.
constexpr std::string_view kModel = R"(
nc: 3
channel_multiple: 2
backbone:
  - [-1, 1, Conv, [8, 6, 2, 2]]
  - [-1, 1, Conv, [16, 3, 2, None, 2]]
  - [-1, 1, Conv, [12, 3, 2, None, 1, 2]]
  - [-1, 1, {}]
  - [-1, 1, {}]
  - [-1, 1, SPPF, [256, 3]]
  - [-1, 1, C2PSA, [256]]
  - [-1, 1, {}]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 3], 1, Concat, [1]]
  - [[9, 7], 1, Detect, {}
)";
constexpr std::string_view kAnchorHead = "[nc, anchors]]\nanchors: [[6, 9, 12, 7], [14, 22, 26, 18]]";

std::string with_head(std::string_view head) {
  return fmt::format(kModel, "C2f, [12, True]", "DWConv, [12, 3, 2]", "Conv, [16]", head);
}

std::string with_branches() {
  return fmt::format(kModel, "RepNCSPELAN4, [16, 12, 6]", "ADown, [12]", "C2fCIB, [16, True, True]", kAnchorHead);
}

// These heads are on a network with nothing else to test.
std::string with_task_head(std::string_view name) {
  const std::map<std::string_view, std::string_view> arguments{{"OBB", "1"},        {"OBB26", "1"},
                                                               {"Segment", "5, 8"}, {"Segment26", "8, 8"},
                                                               {"Pose", "[3, 3]"},  {"Pose26", "[2, 2]"}};
  return fmt::format(
      "nc: 3\nbackbone: [[-1, 1, Conv, [16, 8, 8, 0]], [-1, 1, Conv, [16, 3, 2]]]\nhead: [[[0, 1], 1, {}, [nc, "
      "{}]]]\n{}\n",
      name, arguments.at(name), name.ends_with("26") ? "end2end: True\nreg_max: 1" : "reg_max: 4");
}

std::string architecture(std::string_view name) {
  if (name == "Branches") return with_branches();
  if (name == "Anchors") return with_head(kAnchorHead);
  if (name == "AnchorFree") return with_head("[nc]]\nreg_max: 4");
  return name == "EndToEnd" ? with_head("[nc]]\nend2end: True\nreg_max: 1") : with_task_head(name);
}

// Unlike fresh ones, these carry the image through to the output, and have statistics worth folding.
NamedTensors lively_tensors(const Graph& graph) {
  NamedTensors tensors = fresh_tensors(graph, 3);
  for (const Parameter& parameter : graph.parameters) {
    Random random{hash_name(parameter.name)};
    const bool positive =
        parameter.role == ParameterRole::norm_weight || parameter.role == ParameterRole::running_variance;
    for (float& value : tensors[parameter.name].values) {
      const auto drawn = static_cast<float>(positive ? random.uniform(0.7, 1.3) : random.uniform(-0.3, 0.3));
      value = parameter.role == ParameterRole::conv_weight ? 2.2F * value : drawn;
    }
  }
  return tensors;
}

class Export : public ::testing::TestWithParam<std::string> {
 protected:
  Export() { weights_.tensors = lively_tensors(graph_); }

  OnnxModel detector() const { return onnx_detector(graph_, weights_, options_); }
  ExportError write(const OnnxModel& model) const {
    return export_onnx(*cpu_, graph_, weights_.tensors, model, options_, folder_ / "model.onnx");
  }
  ::testing::AssertionResult is_refused(const OnnxModel& model) const {
    const auto refused = fails_with([&] { write(model); }, ErrorKind::internal);
    const bool written = std::filesystem::remove(folder_ / "model.onnx");
    return written || !std::filesystem::is_empty(folder_.path()) ? ::testing::AssertionFailure() << "a file was left"
                                                                 : refused;
  }
  // Whether it only selects among the predictions, which the check leaves to the tests with onnxruntime.
  static bool selects(const std::string& name) { return name.starts_with("/select/"); }

  Weights weights_{{}, architecture(GetParam()), {"a", "b", "c"}, InputSpec::square(64)};
  Graph graph_ = build_graph({"tiny.yaml", weights_.architecture});
  OnnxOptions options_{.input = {.height = 32, .width = 64}};
  std::unique_ptr<Backend> cpu_ = kernels::open_cpu_backend(1);
  TemporaryFolder folder_;
};

TEST_P(Export, ReadsBackAsTheModelWithEveryOption) {
  for (int flags = 0; flags < 8; ++flags) {
    options_.half = (flags & 1) != 0;
    options_.dynamic = (flags & 2) != 0;
    options_.nms = (flags & 4) != 0 && graph_.head.type->needs_nms;
    options_.batch = 1 + flags % 3;
    const ExportError error = write(detector());
    EXPECT_LT(error.largest(), options_.half ? 1e-2 : 1e-5) << flags;
    EXPECT_GT(std::min(error.boxes, error.scores), options_.half ? 1e-5 : 0) << flags;
    if (options_.half) {
      EXPECT_EQ(error.extras > 1e-6, graph_.head.extra_width > 0) << flags;
    }
  }
}

TEST_P(Export, TakesEachActivation) {
  for (const char* activation : {"nn.ReLU()", "nn.LeakyReLU(0.1)"}) {
    graph_ = build_graph({"tiny.yaml", weights_.architecture + "activation: " + activation});
    EXPECT_LT(write(detector()).largest(), 1e-4) << activation;
  }
}

TEST(ExportedBranches, AreFoldedIntoOneConvolution) {
  const Graph graph = build_graph({"tiny.yaml", with_branches()});
  const OnnxModel model = onnx_detector(graph, {lively_tensors(graph), with_branches(), {"a", "b", "c"}, 64},
                                        {.input = {.height = 32, .width = 64}});
  EXPECT_EQ(model.constants.at("model.3.cv2.0.m.0.cv1.conv1.conv.weight").tensor.shape, (Integers{3, 3, 3, 3}));
  EXPECT_EQ(model.constants.at("model.7.m.0.cv1.2.conv.conv.weight").tensor.shape, (Integers{16, 1, 7, 7}));
  EXPECT_FALSE(model.constants.contains("model.3.cv2.0.m.0.cv1.conv2.conv.weight"));
  EXPECT_FALSE(model.constants.contains("model.7.m.0.cv1.2.conv1.conv.weight"));
}

TEST_P(Export, RefusesAFaultInAnyConstant) {
  options_.dynamic = !graph_.head.type->needs_nms;
  const OnnxModel correct = detector();
  for (const auto& [name, constant] : correct.constants) {
    if (selects(name) || constant.tensor.values.empty()) continue;
    OnnxModel model = correct;
    std::vector<float>& values = model.constants[name].tensor.values;
    for (size_t i = 0; i < values.size(); i += 3) values[values.size() - 1 - i] += 1;
    EXPECT_TRUE(is_refused(model)) << name;
  }
}

TEST_P(Export, RefusesAFaultInAnyAttribute) {
  const OnnxModel correct = detector();
  for (size_t i = 0; i < correct.nodes.size(); ++i) {
    for (const auto& entry : selects(correct.nodes[i].name) ? OnnxAttributes() : correct.nodes[i].attributes) {
      OnnxModel model = correct;
      auto& value = model.nodes[i].attributes[entry.first];
      if (auto* integer = std::get_if<int64_t>(&value)) ++*integer;
      if (auto* integers = std::get_if<Integers>(&value)) ++integers->back();
      if (auto* text = std::get_if<std::string>(&value)) *text = "linear";
      EXPECT_TRUE(is_refused(model)) << correct.nodes[i].name << " " << entry.first;
    }
  }
}

TEST_P(Export, RefusesCrossedOrMissingEdges) {
  const OnnxModel correct = detector();
  for (size_t i = 0; i < correct.nodes.size(); ++i) {
    const OnnxNode& node = correct.nodes[i];
    OnnxModel model = correct;
    if (node.op == "Concat" || node.op == "MatMul" || node.op == "Sub") {
      std::ranges::reverse(model.nodes[i].inputs);
    } else if (node.op == "Add" || node.op == "MaxPool" || node.op == "AveragePool" || node.op == "Sigmoid" ||
               node.op == "Softmax" || node.op == "Sin" || node.op == "Cos") {
      for (OnnxNode& reader : model.nodes) std::ranges::replace(reader.inputs, node.outputs[0], node.inputs[0]);
    } else {
      continue;
    }
    if (selects(node.name)) continue;
    EXPECT_TRUE(is_refused(model)) << node.name;
  }
}

TEST_P(Export, KeepsAnEarlierFileWhenItFails) {
  folder_.write("model.onnx", "earlier");
  OnnxModel model = detector();
  model.constants.at("model.0.conv.weight").tensor.values[0] = std::nanf("");
  EXPECT_TRUE(fails_with([&] { write(model); }, ErrorKind::internal, {"model.onnx", "not written", "inf"}));
  EXPECT_EQ(read_file(folder_ / "model.onnx", ErrorKind::data), "earlier");
}

TEST_P(Export, RefusesHalfWhereWeightsOrActivationsOverflow) {
  options_.half = true;
  std::vector<float>& gains = weights_.tensors.at("model.0.bn.weight").values;
  std::ranges::fill(gains, 1e7F);
  EXPECT_TRUE(fails_with([&] { write(detector()); }, ErrorKind::device, {"model.0.conv.bias", "without --half"}));
  std::ranges::fill(gains, 3e3F);
  std::ranges::fill(weights_.tensors.at("model.1.bn.weight").values, 3e3F);
  EXPECT_TRUE(fails_with([&] { write(detector()); }, ErrorKind::device, {"not written", "without --half"}));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
}

TEST_P(Export, WritesSafetensorsThatReadBackUnchanged) {
  const NamedTensors tensors = weights_.tensors;
  weights_.tensors["stray"] = {{1}, {1}};
  const auto path = folder_ / "model.safetensors";
  EXPECT_EQ(export_safetensors(*cpu_, graph_, weights_, false, options_.images(), path).largest(), 0);
  EXPECT_TRUE(read_weights(path).tensors == tensors);
  const std::string bytes = read_file(path, ErrorKind::data);
  EXPECT_TRUE(contains(bytes, {R"("model.0.bn.num_batches_tracked":{"data_offsets":[0,8],"dtype":"I64","shape":[]})"}));

  EXPECT_GT(export_safetensors(*cpu_, graph_, weights_, true, options_.images(), path).largest(), 0);
  EXPECT_LT(std::filesystem::file_size(path), bytes.size() * 6 / 10);
}

INSTANTIATE_TEST_SUITE_P(, Export,
                         ::testing::Values("Anchors", "AnchorFree", "EndToEnd", "Branches", "OBB", "OBB26", "Segment",
                                           "Segment26", "Pose", "Pose26"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace yolamp::testing
