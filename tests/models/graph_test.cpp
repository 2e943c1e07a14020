#include "models/graph/architecture.h"
#include "models/ops/ops.h"
#include "models/plan/parameters.h"
#include "models/weights/initialize.h"
#include "tests/support/support.h"

namespace yolamp::testing {
namespace {

using namespace models;

// A model whose second layer is `row`, on line 5.
Graph with_row(const std::string& row, const std::string& keys = "") {
  return build_graph(
      {"my.yaml", fmt::format("nc: 2\nanchors: [[4, 4]]\nbackbone:\n  - [-1, 1, Conv, [16, 3, 2]]\n  - {}\n"
                              "head: [[[-1], 1, Detect, [nc, anchors]]]\n{}",
                              row, keys)});
}

std::vector<int64_t> shape_of(const Graph& graph, const std::string& name) {
  return fresh_tensors(graph, 0).at(name).shape;
}

TEST(Architecture, BuiltInModelsHaveThePublishedParameterCounts) {
  const std::map<std::string, int64_t> published{
      {"yolov5n", 1'872'157},  {"yolov5s", 7'235'389},  {"yolov5m", 21'190'557},  {"yolov5l", 46'563'709},
      {"yolov5x", 86'749'405}, {"yolov5n6", 3'246'940}, {"yolov5s6", 12'626'620}, {"yolov5m6", 35'731'932},
      {"yolov5nu", 2'654'816}, {"yolov8n", 3'157'200},  {"yolo11n", 2'624'080},   {"yolo26n", 2'572'280},
      {"yolov9t", 2'128'720},  {"yolov9c", 25'590'912}, {"yolov10n", 2'775'520},  {"yolov10x", 31'808'960},
  };
  for (const auto& [name, count] : published) {
    const Graph graph = build_graph(find_architecture("models/" + name + ".yaml"));
    EXPECT_EQ(graph.parameter_count(), count) << name;
    EXPECT_EQ(graph.max_stride(), name.ends_with('6') ? 64 : 32) << name;
  }
  // These two are published to a tenth of a million, with batch norm folded, which takes one parameter a channel.
  for (const auto& [name, millions] : {std::pair{"yolov5l6", 76.7}, std::pair{"yolov5x6", 140.7}}) {
    const Graph graph = build_graph(find_architecture(name));
    int64_t folded = graph.parameter_count();
    for (const Node& node : graph.nodes) folded -= node.op == &norm_act_op ? node.channels.count() : 0;
    EXPECT_NEAR(static_cast<double>(folded) / 1e6, millions, 0.05) << name;
  }
}

TEST(Architecture, TheYamlInACheckpointBuildsItsTensors) {
  SKIP_WITHOUT_SHARED();
  const Weights weights = read_weights(shared_path("weights/yolov5n.pt"));
  const NamedTensors fresh =
      fresh_tensors(build_graph({"yolov5n.pt", weights.architecture}, {.from_weights = true}), 0);
  ASSERT_EQ(fresh.size(), weights.tensors.size());
  for (const auto& [name, tensor] : weights.tensors) EXPECT_EQ(fresh.at(name).shape, tensor.shape) << name;
  EXPECT_EQ(fresh.at("model.24.anchors"), weights.tensors.at("model.24.anchors"));
}

TEST(Architecture, ModulesNameAndShapeTheirTensorsAsPyTorchDoes) {
  using Dims = std::vector<int64_t>;
  EXPECT_EQ(shape_of(with_row("[-1, 1, DWConv, [24, 5]]"), "model.1.conv.weight"), (Dims{24, 2, 5, 5}));
  EXPECT_EQ(shape_of(with_row("[-1, 1, Conv, [16, 3, 1, None, 4]]"), "model.1.conv.weight"), (Dims{16, 4, 3, 3}));
  EXPECT_EQ(shape_of(with_row("[-1, 2, Bottleneck, [16]]"), "model.1.1.cv2.conv.weight"), (Dims{16, 8, 3, 3}));
  EXPECT_EQ(shape_of(with_row("[-1, 1, SPP, [32, [3, 5]]]"), "model.1.cv2.conv.weight"), (Dims{32, 24, 1, 1}));
  EXPECT_EQ(shape_of(with_row("[-1, 1, C3, [100]]", "width_multiple: 0.5"), "model.1.cv1.conv.weight"),
            (Dims{28, 8, 1, 1}));
  // 2.5 repeats round to 2.
  const NamedTensors tensors = fresh_tensors(with_row("[-1, 5, C3, [16]]", "depth_multiple: 0.5"), 0);
  EXPECT_TRUE(tensors.contains("model.1.m.1.cv1.bn.bias"));
  EXPECT_FALSE(tensors.contains("model.1.m.2.cv1.bn.bias"));
}

TEST(Architecture, TheActivationIsTheModelsUnlessALayerNamesItsOwn) {
  const auto last = [](const Graph& graph) {
    return graph.nodes[graph.layer_outputs.back()].as<kernels::Activation>();
  };
  EXPECT_EQ(last(with_row("[-1, 1, Conv, [16]]")), kernels::Activation{});
  EXPECT_EQ(last(with_row("[-1, 1, Conv, [16]]", "activation: nn.LeakyReLU(0.1)")), kernels::Activation::leaky(0.1F));
  EXPECT_EQ(last(with_row("[-1, 1, Conv, [16, 1, 1, None, 1, 1, False]]")), kernels::Activation::identity());
  EXPECT_EQ(last(with_row("[-1, 1, Conv, [16, 1, 1, None, 1, False]]")), kernels::Activation::identity());
  EXPECT_EQ(last(with_row("[-1, 1, DWConv, [16, 3, 1, 1, nn.ReLU()]]")), kernels::Activation::leaky(0));
  EXPECT_EQ(last(with_row("[-1, 1, DWConv, [16, 3, 1, 1, torch.nn.ReLU()]]")), kernels::Activation::leaky(0));
}

TEST(Architecture, AnchorsListedAgainstTheStridesAreTurnedRound) {
  const Graph graph = build_graph(
      {"my.yaml",
       "nc: 1\nanchors: [[2, 3, 4, 5], [20, 30, 40, 50]]\n"
       "backbone: [[-1, 1, Conv, [8, 3, 2]], [-1, 1, Conv, [8, 3, 2]]]\nhead: [[[1, 0], 1, Detect, [nc, anchors]]]"});
  EXPECT_EQ(fresh_tensors(graph, 0).at("model.2.anchors").values,
            (std::vector<float>{5, 7.5, 10, 12.5, 1, 1.5, 2, 2.5}));
}

TEST(Architecture, AFaultGetsItsLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[-1, 1, SPFF, [16]]", "unknown module 'SPFF'. Did you mean 'SPPF'?"},
      {"[-1, 1, Conv]", "a layer is [from, repeats, module, [arguments]]"},
      {"[3, 1, Conv, [16]]", "layer 3, which does not come before it"},
      {"[[0, 0], 1, Conv, [16]]", "Conv takes one input"},
      {"[-1, 1, Conv, []]", "number of output channels"},
      {"[-1, 1, Conv, [many]]", "expected a whole number, but found 'many'"},
      {"[-1, 1, Conv, [16, 0]]", "the kernel must be from 1"},
      {"[-1, 1, Conv, [16, 3, 1, None, 3]]", "into 3 groups"},
      {"[-1, 1, ELAN1, [16]]", "must be a number of hidden channels"},
      {"[-1, 1, RepNCSPELAN4, [16, 15, 8]]", "15 hidden channels cannot be split in halves"},
      {"[-1, 1, PSA, [32]]", "PSA keeps the number of channels"},
      {"[-1, 1, SPPF, [16, 4]]", "must be odd"},
      {"[-1, 1, SPPF, [16, 5, 3, true, 1]]", "at most 4 arguments"},
      {"[-1, 1, C2PSA, [32]]", "is given 16 and asked for 32"},
      {"[-1, 1, SemanticSegment, [nc]]", "is for semantic segmentation"},
      {"[-1, 1, nn.Upsample, [None, 2, bilinear]]", "'nearest'"},
      {"[-1, 1, Conv, [16, 1, 1, None, 1, 1, nn.Mish()]]", "unknown activation"},
      {"[-1, 1000, Conv, [16, 3, 2]]", "stride"},
  };
  for (const auto& test : cases) {
    EXPECT_TRUE(fails_with([&] { with_row(test.first); }, ErrorKind::usage, {"my.yaml:5:", test.second}));
  }
  EXPECT_TRUE(fails_with([] { with_row("[-1, 1, Conv, [16, 3, 2]]\n  - [[0, 1], 1, Concat, [1]]"); }, ErrorKind::usage,
                         {"my.yaml:6:", "stride 2", "stride 4"}));
  EXPECT_TRUE(fails_with([] { with_row("[-1, 1, Conv, [16]]", "width_multipel: 1"); }, ErrorKind::usage,
                         {"my.yaml:7:", "'width_multiple'"}));
  EXPECT_TRUE(fails_with([] { with_row("[-1, 1, Conv, [16]]", "width_multiple:"); }, ErrorKind::usage,
                         {"my.yaml:7:", "has no value"}));
  EXPECT_TRUE(fails_with([] { find_architecture("yolo5s"); }, ErrorKind::usage, {"Did you mean 'yolov5s'?"}));
}

TEST(Architecture, ADownSplitsItsInputOnlyWhereBothHalvesAreAligned) {
  const auto after = [](int channels) {
    return build_graph(
        {"my.yaml",
         fmt::format("nc: 1\nbackbone: [[-1, 1, Conv, [{}]], [0, 1, ADown, [16]]]\nhead: [[[1], 1, Detect, [nc]]]",
                     channels)});
  };
  EXPECT_EQ(shape_of(after(48), "model.1.cv2.conv.weight"), (std::vector<int64_t>{8, 24, 1, 1}));
  EXPECT_TRUE(
      fails_with([&] { after(24); }, ErrorKind::usage, {"my.yaml:2:", "split 24 channels after 12", "multiple of 8"}));
}

TEST(Architecture, AFilesNameMayChooseItsScale) {
  const TemporaryFolder folder;
  folder.write(
      "yolov8-mine.yaml",
      "nc: 1\nscales: {n: [1, 0.5], s: [1, 1]}\nbackbone: [[-1, 1, Conv, [32]]]\nhead: [[[0], 1, Detect, [nc]]]");
  const auto width = [&](const std::string& name) {
    return shape_of(build_graph(find_architecture(folder.path() / name)), "model.0.conv.weight")[0];
  };
  EXPECT_EQ(width("yolov8-mine.yaml"), 16);
  EXPECT_EQ(width("yolov8s-mine.yaml"), 32);
}

// The layers whose SPPF has an activation.
std::vector<int> activated_pools(const Graph& graph) {
  std::vector<int> layers;
  for (const Node& pool : graph.nodes) {
    if (pool.op != &max_pool_op) continue;
    const Node& input = graph.nodes[pool.inputs[0]];
    if (input.op == &norm_act_op && input.as<kernels::Activation>() != kernels::Activation::identity())
      layers.push_back(pool.layer);
  }
  return layers;
}

TEST(Architecture, ANewModelsSppfHasAnActivationExceptInYolo26) {
  for (const char* name : {"yolov5n", "yolov5nu", "yolov8s", "yolov10n", "yolo11x"})
    EXPECT_EQ(activated_pools(build_graph(find_architecture(name), {.from_weights = true})), std::vector{9}) << name;
  EXPECT_TRUE(activated_pools(build_graph(find_architecture("yolo26n"))).empty());
}

TEST(Architecture, EachSppfGoesByItsOwnRowOrByTheWeightsHoweverTheFileIsLaidOut) {
  const std::string backbone = "[[-1, 1, Conv, [16, 1, 1, null]], [-1, 1, SPPF, [16, 5]], [-1, 1, SPPF, [16, 5, 3]]]";
  const std::string head = "[[[2], 1, Detect, [nc]]]";
  for (const std::string& text : {fmt::format("nc: 1\nbackbone: {}\nhead: {} # no line break", backbone, head),
                                  fmt::format("  nc: 1\n  backbone: {}\n  head: {}\n", backbone, head),
                                  fmt::format("---\nnc: 1\nbackbone: {}\nhead: {}\n...\n", backbone, head),
                                  fmt::format(R"({{"nc": 1, "backbone": {}, "head": {}}})", backbone, head)}) {
    const TemporaryFolder folder;
    folder.write("my.yaml", text);
    const auto activated = [&](const SppfActivations& trained_with) {
      return activated_pools(build_graph(find_architecture(folder.path() / "my.yaml", trained_with)));
    };
    EXPECT_EQ(activated({}), std::vector{1}) << text;
    EXPECT_EQ(activated({{2, true}, {9, false}}), (std::vector{1, 2})) << text;
    EXPECT_TRUE(activated({{1, false}}).empty()) << text;
    EXPECT_TRUE(activated_pools(build_graph({"stored", text}, {.from_weights = true})).empty()) << text;
  }
  EXPECT_TRUE(fails_with([] { with_row("[-1, 1, SPPF, [16]]", "sppf_activation: [0]"); }, ErrorKind::usage,
                         {"my.yaml:7:", "layer 0 is not an SPPF"}));
}

TEST(Transfer, BothBranchesOfAnEndToEndHeadKeepTheClassesThatMatchByName) {
  const ConfigText architecture{"my.yaml",
                                "nc: 3\nend2end: true\nbackbone: [[-1, 1, Conv, [8]]]\nhead: [[[0], 1, Detect, [nc]]]"};
  const Weights source{.tensors = fresh_tensors(build_graph(architecture), 1), .names = {"cat", "dog", "owl"}};
  const Graph graph = build_graph(architecture, {.classes = 2});
  const NamedTensors fresh = fresh_tensors(graph, 2);
  NamedTensors tensors = fresh;
  EXPECT_TRUE(transfer(source, graph, std::vector<std::string>{"fox", "owl"}, tensors).left.empty());
  for (const char* name : {"model.1.cv3.0.2.weight", "model.1.one2one_cv3.0.2.weight"}) {
    EXPECT_EQ(tensors.at(name).values[0], fresh.at(name).values[0]);
    EXPECT_EQ(tensors.at(name).values[8], source.tensors.at(name).values[16]);
  }
}

TEST(ParameterLayout, PaddingAndFreezingLoseNothing) {
  const Graph graph = with_row("[-1, 1, C3, [24]]");
  const NamedTensors tensors = fresh_tensors(graph, 1);
  const ParameterLayout layout(graph, 8, {.layers = {0}});
  NamedTensors back{{"model.2.anchors", tensors.at("model.2.anchors")}};
  for (const auto array : {ParameterLayout::Array::values, ParameterLayout::Array::statistics})
    layout.unpack(layout.pack(tensors, array), array, back);
  EXPECT_EQ(back, tensors);
  NamedTensors trainable;
  layout.unpack(layout.pack(tensors, ParameterLayout::Array::values), ParameterLayout::Array::trainable_values,
                trainable);
  EXPECT_FALSE(trainable.contains("model.0.conv.weight"));
  EXPECT_TRUE(trainable.contains("model.1.cv3.bn.weight"));
}

TEST(Transfer, WithOtherClassesTheHeadKeepsBoxesObjectnessAndNamedClasses) {
  const ConfigText architecture{
      "my.yaml", "nc: 3\nanchors: 2\nbackbone: [[-1, 1, Conv, [8]]]\nhead: [[[0], 1, Detect, [nc, anchors]]]"};
  const Weights source{.tensors = fresh_tensors(build_graph(architecture), 1), .names = {"cat", "dog", "owl"}};
  const Graph graph = build_graph(architecture, {.classes = 2});
  const NamedTensors fresh = fresh_tensors(graph, 2);
  NamedTensors tensors = fresh;
  const Transfer result = transfer(source, graph, std::vector<std::string>{"Owl", "fox"}, tensors);

  EXPECT_EQ(result.whole, 5);
  EXPECT_EQ(result.new_classes, std::vector<std::string>{"fox"});
  EXPECT_EQ(tensors.at("model.0.conv.weight"), source.tensors.at("model.0.conv.weight"));
  const auto row = [](const NamedTensors& from, ptrdiff_t index) {
    const auto first = from.at("model.1.m.0.weight").values.begin() + 8 * index;
    return std::pair(std::vector<float>(first, first + 8), from.at("model.1.m.0.bias").values[index]);
  };
  for (int anchor = 0; anchor < 2; ++anchor) {
    for (int i = 0; i < 5; ++i) EXPECT_EQ(row(tensors, 7 * anchor + i), row(source.tensors, 8 * anchor + i));
    EXPECT_EQ(row(tensors, 7 * anchor + 5), row(source.tensors, 8 * anchor + 7));
    EXPECT_EQ(row(tensors, 7 * anchor + 6), row(fresh, 7 * anchor + 6));
  }
}

}  // namespace
}  // namespace yolamp::testing
