#include "models/export/torch/classes.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "models/heads/anchor_based.h"
#include "models/heads/anchor_free.h"
#include "models/ops/ops.h"

namespace yolamp::models {
namespace {

const Node& input_of(const TorchModule& module, const Graph& graph) {
  return graph.nodes[module.nodes.front()->inputs.front()];
}

Pickled both_sides(int size) { return Pickled::tuple({size, size}); }

PickledEntries conv2d_attributes(const TorchModule& module, const Graph& graph) {
  return convolution_attributes(input_of(module, graph).channels.count(), module.output().channels.count(),
                                module.geometry(), module.type == "ConvTranspose2d");
}

PickledEntries linear_attributes(const TorchModule& module, const Graph& graph) {
  return {{"in_features", input_of(module, graph).channels.count()},
          {"out_features", module.output().channels.count()}};
}

PickledEntries batch_norm_attributes(const TorchModule& module, const Graph& /*graph*/) {
  return {{"num_features", module.output().channels.count()},
          {"eps", kNormEpsilon},
          {"momentum", kNormMomentum},
          {"affine", true},
          {"track_running_stats", true}};
}

PickledEntries in_place_attributes(const TorchModule& /*module*/, const Graph& /*graph*/) {
  return {{"inplace", true}};
}

PickledEntries leaky_attributes(const TorchModule& module, const Graph& /*graph*/) {
  return {{"negative_slope", module.activation().negative_slope}, {"inplace", true}};
}

PickledEntries max_pool2d_attributes(const TorchModule& module, const Graph& /*graph*/) {
  const int kernel = pool_kernel(module.output());
  return {{"kernel_size", kernel}, {"stride", 1},        {"padding", kernel / 2},
          {"dilation", 1},         {"ceil_mode", false}, {"return_indices", false}};
}

PickledEntries upsample_attributes(const TorchModule& module, const Graph& graph) {
  return {{"name", "Upsample"},
          {"size", {}},
          {"scale_factor", static_cast<double>(upsampling_factor(module, graph))},
          {"mode", "nearest"},
          {"align_corners", {}},
          {"recompute_scale_factor", {}}};
}

PickledEntries concat_attributes(const TorchModule& /*module*/, const Graph& /*graph*/) { return {{"d", 1}}; }

PickledEntries shortcut_attributes(const TorchModule& module, const Graph& /*graph*/) {
  return {{"add", module.adds_input()}};
}

// The hidden channels are those of cv1, or of each half of it.
PickledEntries hidden_attributes(const TorchModule& module, const Graph& /*graph*/) {
  return {{"c", module.at("cv1").output().channels.runs.front()}};
}

PickledEntries sppf_attributes(const TorchModule& module, const Graph& /*graph*/) {
  return {{"n", pool_count(module)}, {"add", module.adds_input()}};
}

PickledEntries attention_attributes(const TorchModule& module, const Graph& /*graph*/) {
  const std::vector<int>& runs = module.at("qkv").output().channels.runs;  // each head's query, key and value
  return {{"num_heads", std::ssize(runs) / 3},
          {"head_dim", runs.at(2)},
          {"key_dim", runs.at(1)},
          {"scale", std::pow(runs.at(1), -0.5)}};
}

PickledEntries rep_conv_attributes(const TorchModule& module, const Graph& graph) {
  return {{"g", module.at("conv1").geometry().groups},
          {"c1", input_of(module, graph).channels.count()},
          {"c2", module.output().channels.count()},
          {"bn", {}}};
}

PickledEntries rep_depthwise_attributes(const TorchModule& module, const Graph& /*graph*/) {
  return {{"dim", module.output().channels.count()}};
}

PickledEntries oriented_attributes(const TorchModule& /*module*/, const Graph& graph) {
  return {{"ne", graph.head.extra_width}};
}

PickledEntries segment_attributes(const TorchModule& /*module*/, const Graph& graph) {
  return {{"nm", graph.head.extra_width}, {"npr", attributes_of(graph.head).options.prototype_width}};
}

PickledEntries pose_attributes(const TorchModule& module, const Graph& graph) {
  PickledEntries attributes{{"kpt_shape", keypoint_shape(graph.head)}, {"nk", graph.head.extra_width}};
  if (const TorchModule* sigmas = module.find("cv4_sigma"))
    attributes.push_back({"nk_sigma", sigmas->output().channels.count()});
  return attributes;
}

constexpr std::string_view kActivations = "torch.nn.modules.activation";
constexpr std::string_view kContainers = "torch.nn.modules.container";
constexpr std::string_view kConvs = "ultralytics.nn.modules.conv";
constexpr std::string_view kHeads = "ultralytics.nn.modules.head";
constexpr std::string_view kYolov5Blocks = "models.common";
constexpr std::string_view kHeadLists =
    "m cv2 cv3 cv4 cv4_kpts cv4_sigma one2one_cv2 one2one_cv3 one2one_cv4 one2one_cv4_kpts one2one_cv4_sigma";

constexpr auto kPythonClasses = std::to_array<PythonClass>({
    {.name = "Conv2d", .package = "torch.nn.modules.conv", .attributes = conv2d_attributes},
    {.name = "ConvTranspose2d", .package = "torch.nn.modules.conv", .attributes = conv2d_attributes},
    {.name = "Linear", .package = "torch.nn.modules.linear", .attributes = linear_attributes},
    {.name = "BatchNorm2d", .package = "torch.nn.modules.batchnorm", .attributes = batch_norm_attributes},
    {.name = "SiLU", .package = kActivations, .attributes = in_place_attributes},
    {.name = "ReLU", .package = kActivations, .attributes = in_place_attributes},
    {.name = "LeakyReLU", .package = kActivations, .attributes = leaky_attributes},
    {.name = "Tanh", .package = kActivations},
    {.name = "Identity", .package = "torch.nn.modules.linear"},
    {.name = "MaxPool2d", .package = "torch.nn.modules.pooling", .attributes = max_pool2d_attributes},
    {.name = "Upsample", .package = "torch.nn.modules.upsampling", .attributes = upsample_attributes},
    {.name = "Sequential", .package = kContainers},
    {.name = "ModuleList", .package = kContainers},

    {.name = "Conv", .package = kConvs, .yolov5_package = kYolov5Blocks, .children = "conv bn act"},
    {.name = "DWConv", .package = kConvs, .yolov5_package = kYolov5Blocks},
    {.name = "Concat", .package = kConvs, .yolov5_package = kYolov5Blocks, .attributes = concat_attributes},
    {.name = "Bottleneck",
     .yolov5_package = kYolov5Blocks,
     .children = "cv1 cv2",
     .defaults = "[true, 1, [3, 3], 0.5]",
     .attributes = shortcut_attributes},
    {.name = "C3", .yolov5_package = kYolov5Blocks, .defaults = "[true, 1, 0.5]"},
    {.name = "C2", .defaults = "[true, 1, 0.5]", .attributes = hidden_attributes},
    {.name = "C2f", .lists = "m", .defaults = "[false, 1, 0.5]", .attributes = hidden_attributes},
    {.name = "C3k2", .lists = "m", .defaults = "[false, 0.5]", .attributes = hidden_attributes},
    {.name = "C3k", .children = "cv1 cv2 m cv3"},
    {.name = "C2PSA", .defaults = "[0.5]", .attributes = hidden_attributes},
    {.name = "PSABlock", .children = "attn ffn", .attributes = shortcut_attributes},
    {.name = "Attention", .children = "qkv pe proj", .attributes = attention_attributes},
    {.name = "SPP", .yolov5_package = kYolov5Blocks, .lists = "m", .defaults = "[[5, 9, 13]]"},
    {.name = "SPPF", .yolov5_package = kYolov5Blocks, .attributes = sppf_attributes},

    {.name = "ELAN1", .attributes = hidden_attributes},
    {.name = "RepNCSPELAN4", .defaults = "[null, null, 1]", .attributes = hidden_attributes},
    {.name = "RepCSP", .children = "cv1 cv2 m cv3"},
    {.name = "RepBottleneck", .children = "cv1 cv2", .attributes = shortcut_attributes},
    {.name = "RepConv", .package = kConvs, .children = "conv1 conv2 act", .attributes = rep_conv_attributes},
    {.name = "ADown", .attributes = hidden_attributes},
    {.name = "SPPELAN", .defaults = "[null, 5]", .attributes = hidden_attributes},

    {.name = "C2fCIB", .lists = "m", .defaults = "[false, false, 1, 0.5]", .attributes = hidden_attributes},
    {.name = "CIB", .children = "cv1", .attributes = shortcut_attributes},
    {.name = "RepVGGDW", .children = "conv conv1 act", .attributes = rep_depthwise_attributes},
    {.name = "SCDown", .defaults = "[3, 2]"},
    {.name = "PSA", .defaults = "[0.5]", .attributes = hidden_attributes},

    {.name = "Proto", .children = "cv1 upsample cv2 cv3"},
    {.name = "Proto26", .children = "feat_refine semseg feat_fuse cv1 upsample cv2 cv3", .lists = "feat_refine"},

    // The attributes that all heads have hold tensors, so checkpoint.cpp adds those.
    {.name = "Detect", .package = kHeads, .yolov5_package = "models.yolo", .lists = kHeadLists},
    {.name = "v10Detect", .package = kHeads, .lists = kHeadLists},
    {.name = "OBB", .package = kHeads, .lists = kHeadLists, .attributes = oriented_attributes},
    {.name = "OBB26", .package = kHeads, .lists = kHeadLists, .attributes = oriented_attributes},
    {.name = "Segment", .package = kHeads, .lists = kHeadLists, .attributes = segment_attributes},
    {.name = "Segment26", .package = kHeads, .lists = kHeadLists, .attributes = segment_attributes},
    {.name = "Pose", .package = kHeads, .lists = kHeadLists, .attributes = pose_attributes},
    {.name = "Pose26", .package = kHeads, .lists = kHeadLists, .attributes = pose_attributes},
});

}  // namespace

std::span<const PythonClass> python_classes() { return kPythonClasses; }

PythonClass python_class(std::string_view name) {
  const auto* found = std::ranges::find(kPythonClasses, name, &PythonClass::name);
  return found != kPythonClasses.end() ? *found : PythonClass{name};
}

bool has_yolov5_class(const TorchModule& module) {
  const PythonClass type = python_class(module.type);
  if (type.package.starts_with("torch.")) return true;
  return !type.yolov5_package.empty() && (type.name != "SPPF" || is_original_sppf(module));
}

std::string class_path(const TorchModule& module, const Graph& graph) {
  const PythonClass type = python_class(module.type);
  const bool in_yolov5 = has_anchors(graph.head) && !type.yolov5_package.empty() && has_yolov5_class(module);
  return fmt::format("{}.{}", in_yolov5 ? type.yolov5_package : type.package, type.name);
}

PickledEntries convolution_attributes(int inputs, int outputs, const kernels::ConvGeometry& geometry, bool transposed) {
  return {{"in_channels", inputs},
          {"out_channels", outputs},
          {"kernel_size", both_sides(geometry.kernel)},
          {"stride", both_sides(geometry.stride)},
          {"padding", both_sides(geometry.padding)},
          {"dilation", both_sides(geometry.dilation)},
          {"transposed", transposed},
          {"output_padding", both_sides(0)},
          {"groups", geometry.groups},
          {"padding_mode", "zeros"},
          {"_reversed_padding_repeated_twice", Pickled::tuple(std::vector<Pickled>(4, geometry.padding))}};
}

Pickled keypoint_shape(const Head& head) {
  return Pickled::list({head.task.keypoints.count, head.task.keypoints.values});
}

int pool_count(const TorchModule& sppf) { return static_cast<int>(sppf.at("m").nodes.size()); }

bool is_original_sppf(const TorchModule& sppf) { return pool_count(sppf) == 3 && !sppf.adds_input(); }

int upsampling_factor(const TorchModule& upsample, const Graph& graph) {
  return static_cast<int>(std::lround(input_of(upsample, graph).stride / upsample.output().stride));
}

}  // namespace yolamp::models
