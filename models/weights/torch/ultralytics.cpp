#include "models/weights/torch/ultralytics.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/text.h"
#include "common/yaml.h"
#include "kernels/convolution.h"
#include "models/graph/architecture.h"
#include "models/graph/module.h"
#include "models/heads/anchor_free.h"
#include "models/heads/modules.h"
#include "models/weights/torch/architecture_text.h"

namespace yolamp::models {
namespace {

using pickle::Object;
using Kind = Object::Kind;

const Object* children_of(const Object& module) {
  return module.state != nullptr ? module.state->find("_modules") : nullptr;
}

// The module at a path such as "cv1.act", or nullptr.
const Object* descendant(const Object& module, std::string_view path) {
  const Object* found = &module;
  for (const std::string_view name : split(path, '.')) {
    const Object* children = children_of(*found);
    found = children != nullptr ? children->find(name) : nullptr;
    if (found == nullptr) break;
  }
  return found;
}

double slope_of(const Object& leaky_relu) {
  const Object* slope = leaky_relu.find("negative_slope");
  if (slope == nullptr) return 0.01;
  return slope->is(Kind::real) ? slope->real : static_cast<double>(slope->integer);
}

std::string activation_text(const Object& module) {
  return module.text == "LeakyReLU" ? fmt::format("nn.LeakyReLU({})", slope_of(module))
                                    : fmt::format("nn.{}()", module.text);
}

bool computes(const Object& module, const kernels::Activation& activation) {
  if (module.text == "SiLU") return activation == kernels::Activation{};
  if (module.text == "Identity") return activation == kernels::Activation::identity();
  return activation == kernels::Activation::leaky(module.text == "ReLU" ? 0 : static_cast<float>(slope_of(module)));
}

// The settings that the modules show and that their YAML may not, as keys of a model YAML.
YamlKeys keys_from_modules(const Object& model) {
  const Object* sequence = descendant(model, "model");
  const Object* layers = sequence != nullptr ? children_of(*sequence) : nullptr;
  if (layers == nullptr || layers->entries.empty()) return {};
  YamlKeys keys;
  SppfActivations pools;
  for (int i = 0; i < std::ssize(layers->entries); ++i) {
    const Object& layer = *layers->entries[i].second;
    // A repeated module is a Sequential of its copies.
    const Object* module = layer.text == "Sequential" ? descendant(layer, "0") : &layer;
    const Object* activation = module != nullptr && module->text == "SPPF" ? descendant(*module, "cv1.act") : nullptr;
    if (activation != nullptr) pools[i] = activation->text != "Identity";
  }
  if (!pools.empty()) keys[std::string(kSppfActivationKey)] = sppf_activation_value(pools);
  const Object& head = *layers->entries.back().second;
  if (find_head_module(head.text) == nullptr) return keys;
  for (const char* key : {"nc", "reg_max"}) {
    if (const Object* value = head.find(key); value != nullptr && value->is(Kind::integer))
      keys[key] = std::to_string(value->integer);
  }
  // A run with end2end=False keeps the one-to-one branch, but neither trains nor uses it. Heads differ in which of
  // these attributes says so.
  const Object* wanted = head.find(head.find("end2end") != nullptr ? "end2end" : "_end2end");
  keys["end2end"] =
      fmt::to_string(descendant(head, "one2one_cv2") != nullptr && (wanted == nullptr || wanted->integer != 0));
  if (const Object* stage = descendant(head, "cv3.0.0"))
    keys["separable_head"] = fmt::to_string(stage->text == "Sequential");
  // No argument reaches the head's convolutions, so theirs is the model's default.
  if (const Object* activation = descendant(head, "cv2.0.0.act"))
    keys["activation"] = yaml_quote(activation_text(*activation));
  return keys;
}

// Checks that the pickled modules compute what a graph does.
class Comparison {
 public:
  Comparison(const Graph& graph, std::string_view file) : graph_(graph), file_(file) {
    for (const Node& node : graph.nodes) {
      if (!node.parameters.empty() || node.attributes.type() == typeid(kernels::Activation)) nodes_[node.name] = &node;
    }
  }

  bool is_unused(std::string_view name) const {
    return graph_.head.type->needs_nms && name.starts_with(fmt::format("{}.{}", graph_.head.name, kOneToOnePrefix));
  }

  void check_module(const Object& module, const std::string& name) const {
    if (module.is(Kind::none) || is_unused(name) || (module.text == "DFL" && name == graph_.head.name + ".dfl")) return;
    if (!is_known_class(module.text))
      fail(ErrorKind::data, "{}: {} is a module of the class {}, which yolamp lacks.", file_, name, module.text);
    if (const Object* children = children_of(module)) {
      const Object* conv = children->find("conv");
      if (conv != nullptr && conv->text == "Conv2d" && children->find("bn") == nullptr) refuse_fused(name);
      for (const auto& [key, child] : children->entries) check_module(*child, fmt::format("{}.{}", name, key->text));
    }
    if (module.text == "Conv2d") check_geometry(module, name);
    if (module.text == "BatchNorm2d") check_epsilon(module, name);
    if (const Object* activation = descendant(module, "act");
        activation != nullptr && !computes(*activation, activation_of(name))) {
      refuse(name, fmt::format("has the activation {}", activation_text(*activation)));
    }
    if (const Object* adds = module.find("add"); adds != nullptr && descendant(module, "cv2") != nullptr &&
                                                 (adds->integer != 0) != (node(name + ".cv2.bn").inputs.size() == 2)) {
      refuse(name, adds->integer != 0 ? "has a shortcut" : "has no shortcut");
    }
  }

  void check_tensors(const NamedTensors& tensors) const {
    for (const Parameter& parameter : graph_.parameters) {
      const auto found = tensors.find(parameter.name);
      if (found == tensors.end()) refuse(parameter.name, "is missing");
      if (found->second.shape != graph_.shape_of(parameter))
        refuse(parameter.name, fmt::format("has the shape {}", fmt::join(found->second.shape, " x ")));
    }
  }

 private:
  const Node& node(const std::string& name) const {
    const auto found = nodes_.find(name);
    if (found == nodes_.end()) refuse(name, "is an extra module");
    return *found->second;
  }

  // An activation is a node of its own, or else part of the module's batch norm.
  const kernels::Activation& activation_of(const std::string& module) const {
    const std::string name = module + (nodes_.contains(module + ".act") ? ".act" : ".bn");
    return node(name).as<kernels::Activation>();
  }

  void check_geometry(const Object& module, const std::string& name) const {
    const Node& convolution = node(name);
    const auto* built = std::any_cast<kernels::ConvGeometry>(&convolution.attributes);
    if (built == nullptr) refuse(name, "is a convolution");
    const kernels::ConvGeometry& geometry = *built;
    for (const auto& [key, expected] : {std::pair{"stride", geometry.stride}, std::pair{"padding", geometry.padding},
                                        std::pair{"dilation", geometry.dilation}}) {
      const Object* sides = module.find(key);
      if (sides == nullptr) continue;
      for (const Object* side : sides->items) {
        if (side->integer != expected) refuse(name, fmt::format("has a {} of {}", key, side->integer));
      }
    }
    const Object* parameters = module.find("_parameters");
    if (convolution.parameters.size() == 1 && parameters != nullptr && parameters->find("bias") != nullptr)
      refuse(name, "has a bias");
  }

  void check_epsilon(const Object& module, const std::string& name) const {
    const Object* epsilon = module.find("eps");
    if (epsilon != nullptr && static_cast<float>(epsilon->real) != kNormEpsilon) {
      fail(ErrorKind::data, "{}: {} has an eps of {}, and yolamp's batch norm has {}, as Ultralytics' does by default.",
           file_, name, epsilon->real, kNormEpsilon);
    }
  }

  [[noreturn]] void refuse_fused(std::string_view name) const {
    fail(ErrorKind::data,
         "{}: this model is fused: {} has no batch norm. Ultralytics fuses a model when it predicts or validates, so "
         "use the best.pt or last.pt that training saved.",
         file_, name);
  }

  [[noreturn]] void refuse(std::string_view name, std::string_view difference) const {
    fail(ErrorKind::data,
         "{}: {} {}, unlike the model that its YAML describes. A model that was pruned or changed in Python after it "
         "was built cannot be loaded.",
         file_, name, difference);
  }

  const Graph& graph_;
  std::string_view file_;
  std::map<std::string, const Node*> nodes_;
};

}  // namespace

bool is_ultralytics(const Object& model) {
  return model.module.starts_with("ultralytics.") && !model.is_mapping() && model.find("yaml") != nullptr;
}

void describe_ultralytics(const Object& model, const std::string& file, Weights& weights) {
  weights.architecture = architecture_text(*model.find("yaml"), file, keys_from_modules(model));
  const Graph graph = build_graph({file + " (its architecture)", weights.architecture}, {.from_weights = true});
  const Comparison comparison(graph, file);
  if (const Object* layers = descendant(model, "model")) comparison.check_module(*layers, "model");
  comparison.check_tensors(weights.tensors);
  // The profiler that counts FLOPs leaves its counters in some checkpoints.
  std::erase_if(weights.tensors, [&](const auto& entry) {
    return comparison.is_unused(entry.first) || entry.first.ends_with("total_ops") ||
           entry.first.ends_with("total_params");
  });
}

}  // namespace yolamp::models
