#include "models/export/torch/module_tree.h"

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "models/export/torch/classes.h"
#include "models/graph/module.h"

namespace yolamp::models {
namespace {

bool has_word(std::string_view words, std::string_view word) { return std::ranges::count(split(words, ' '), word) > 0; }

void add_at(TorchModule& root, std::string_view path, const Node& node) {
  TorchModule* module = &root;
  for (const std::string_view name : split(path, '.')) {
    const auto found = std::ranges::find(module->children, name, &TorchModule::name);
    module = found != module->children.end() ? &*found : &module->children.emplace_back(TorchModule{std::string(name)});
    if (module->nodes.empty() || module->nodes.back() != &node) module->nodes.push_back(&node);
  }
}

TorchModule unnamed_tree(const Graph& graph) {
  TorchModule root;
  for (const Node& node : std::span(graph.nodes).subspan(1)) {
    add_at(root, node.name, node);
    // One node does the work of a batch norm and of the activation beside it.
    if (node.op == &norm_act_op) add_at(root, node.name.substr(0, node.name.rfind('.')) + ".act", node);
  }
  return std::move(root.children.front());
}

std::string_view leaf_class(const TorchModule& leaf) {
  const Node& node = leaf.output();
  if (leaf.name == "act") return activation_class(node.as<kernels::Activation>());
  if (node.op == &convolution_op) return "Conv2d";
  if (node.op == &transposed_convolution_op) return "ConvTranspose2d";
  if (node.op == &norm_act_op) return "BatchNorm2d";
  require(node.op == &max_pool_op, "each op that has a path of its own has a PyTorch class");
  return "MaxPool2d";
}

// A part is known by the names of its children. Of the classes that have those, the layer's own `parts` come first.
std::string_view part_class(const TorchModule& part, std::string_view parts) {
  std::vector<std::string> names;
  names.reserve(part.children.size());
  for (const TorchModule& child : part.children) names.push_back(child.name);
  const std::string children = join(names, " ");
  std::string_view found;
  for (const PythonClass& row : python_classes()) {
    if (row.children == children && (found.empty() || has_word(parts, row.name))) found = row.name;
  }
  require(!found.empty(), "each part of a block has a row in models/export/torch/classes.cpp");
  return found;
}

// The graph has only a flow's Linear layers. SiLU lies between them, and Tanh ends each net that gives a scale.
void name_flow(TorchModule& flow) {
  flow.type = "RealNVP";
  for (TorchModule& nets : flow.children) {
    nets.type = "ModuleList";
    for (TorchModule& net : nets.children) {
      net.type = "Sequential";
      std::vector<TorchModule> layers = std::exchange(net.children, {});
      for (TorchModule& layer : layers) {
        if (!net.children.empty()) net.children.push_back({std::to_string(net.children.size()), "SiLU"});
        layer.type = "Linear";
        net.children.push_back(std::move(layer));
      }
      if (nets.name == "s") net.children.push_back({std::to_string(net.children.size()), "Tanh"});
    }
  }
}

void name_children(TorchModule& module, std::string_view parts, bool depthwise_class) {
  for (TorchModule& child : module.children) {
    if (child.name == "flow_model") {
      name_flow(child);
      continue;
    }
    // With one level, Proto26 has nothing to refine, and so no node of that list.
    if (child.find("semseg") != nullptr && child.find("feat_refine") == nullptr)
      child.children.insert(child.children.begin(), {"feat_refine"});
    const bool is_list = has_word(python_class(module.type).lists, child.name);
    // The pools of a list share one path in the graph.
    if (is_list && child.children.empty()) {
      for (const Node* node : child.nodes)
        child.children.push_back({.name = std::to_string(child.children.size()), .nodes = {node}});
    }
    child.type = is_list                              ? "ModuleList"
                 : child.children.empty()             ? leaf_class(child)
                 : child.children.front().name == "0" ? "Sequential"
                                                      : part_class(child, parts);
    if (depthwise_class && child.type == "Conv" && child.geometry().groups > 1) child.type = "DWConv";
    name_children(child, parts, depthwise_class);
  }
}

void name_block(TorchLayer& layer, const Module& row) {
  TorchModule& module = layer.module;
  layer.is_chain = module.find("0") != nullptr;
  if (layer.is_chain) module.type = "Sequential";
  for (TorchModule& block : layer.is_chain ? std::span(module.children) : std::span(&module, 1)) {
    block.type = split(row.name, '.').back();
    name_children(block, row.parts, false);
  }
}

// v10Detect has no settings, so a head whose YAML changed one is a Detect.
void name_head(TorchLayer& layer) {
  TorchModule& module = layer.module;
  module.type = layer.row.items()[2].text();
  if (module.type == "v10Detect" && (module.find("one2one_cv3.0.0.0") == nullptr || distance_bins(module) != 16))
    module.type = "Detect";
  name_children(module, "", module.type != "v10Detect");
}

}  // namespace

const TorchModule* TorchModule::find(std::string_view path) const {
  const TorchModule* module = this;
  for (const std::string_view step : split(path, '.')) {
    const auto found = std::ranges::find(module->children, step, &TorchModule::name);
    if (found == module->children.end()) return nullptr;
    module = &*found;
  }
  return module;
}

const TorchModule& TorchModule::at(std::string_view path) const {
  const TorchModule* module = find(path);
  require(module != nullptr, "a module has the parts of its class");
  return *module;
}

std::vector<int> TorchLayer::sources() const {
  const Yaml& from = row.items()[0];
  const int index = module.output().layer;
  std::vector<int> layers;
  for (const Yaml& item : from.is_list() ? std::span(from.items()) : std::span(&from, 1)) {
    const int source = item.integer() < 0 ? index + item.integer() : item.integer();
    layers.push_back(source == index - 1 ? -1 : source);
  }
  return layers;
}

Pickled TorchLayer::from() const {
  const Module* type = find_module(row.items()[2].text());
  const std::vector<int> layers = sources();
  return type == nullptr || type->many_inputs ? Pickled::list({layers.begin(), layers.end()}) : layers.front();
}

std::vector<TorchLayer> torch_layers(const Graph& graph, const Yaml& architecture) {
  TorchModule model = unnamed_tree(graph);
  std::vector<TorchLayer> layers;
  for (const char* part : {"backbone", "head"}) {
    for (const Yaml& row : architecture.at(part).items()) {
      layers.push_back({row, std::move(model.children.at(layers.size()))});
      if (const Module* module = find_module(row.items()[2].text())) {
        name_block(layers.back(), *module);
      } else {
        name_head(layers.back());
      }
    }
  }
  return layers;
}

std::string_view activation_class(const kernels::Activation& activation) {
  if (activation.silu) return "SiLU";
  if (activation == kernels::Activation::identity()) return "Identity";
  return activation.negative_slope == 0 ? "ReLU" : "LeakyReLU";
}

int distance_bins(const TorchModule& head) { return head.at("cv2.0").output().channels.count() / 4; }

int pool_kernel(const Node& max_pool) { return static_cast<int>(max_pool_op.kernel_settings(max_pool).front()); }

}  // namespace yolamp::models
