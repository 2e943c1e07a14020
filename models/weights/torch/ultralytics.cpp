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

// A repeated module is a Sequential of its copies, and the first stands for them all.
const Object* part_of_layer(const Object& layer, std::string_view type, std::string_view path) {
  const Object* module = layer.text == "Sequential" ? descendant(layer, "0") : &layer;
  return module != nullptr && module->text == type ? descendant(*module, path) : nullptr;
}

// Unlike Object::find(), this counts a key whose value is None.
bool has_option(const Object* options, std::string_view key) {
  if (options == nullptr) return false;
  const Object& mapping = options->state != nullptr && options->entries.empty() ? *options->state : *options;
  return std::ranges::any_of(mapping.entries, [&](const auto& entry) { return entry.first->text == key; });
}

// In the releases that have the option `end2end`, a head whose `_end2end` is false neither trains nor uses its
// one-to-one branch. Later ones always train both, and `_end2end` says only which was validated last.
bool uses_one_to_one_branch(const Object& checkpoint, const Object& model, const Object& head) {
  if (descendant(head, "one2one_cv2") == nullptr) return false;
  if (const Object* flag = head.find("end2end")) return flag->integer != 0;
  const Object* flag = head.find("_end2end");
  const Object* options = checkpoint.find("train_args");
  if (options == nullptr || options->entries.empty()) options = model.find("args");
  return flag == nullptr || flag->integer != 0 || !has_option(options, "end2end");
}

void add_layer_keys(const Object& layers, const Object& yaml, YamlKeys& keys) {
  SppfActivations pools;
  bool has_small_units = false;
  for (int i = 0; i < std::ssize(layers.entries); ++i) {
    const Object& layer = *layers.entries[i].second;
    if (const Object* activation = part_of_layer(layer, "SPPF", "cv1.act")) pools[i] = activation->text != "Identity";
    if (const Object* unit = part_of_layer(layer, "C3k2", "m.0")) has_small_units |= unit->text == "Bottleneck";
  }
  if (!pools.empty()) keys[std::string(kSppfActivationKey)] = sppf_activation_value(pools);
  // 8.4.190 counts a model with no scale among the small ones.
  const Object* scale = yaml.find("scale");
  if (has_small_units && yaml.find("scales") == nullptr && (scale == nullptr || scale->text.empty()))
    keys["scale"] = "n";
}

// The number of input channels of a convolution, or 0 if it has no weight.
int inputs_of(const NamedTensors& tensors, const std::string& convolution) {
  const auto found = tensors.find(convolution + ".weight");
  if (found == tensors.end() || found->second.shape.size() != 4) return 0;
  return static_cast<int>(std::min<int64_t>(found->second.shape[1], kMaxChannels));
}

// When 8.4.190 fine-tunes on another number of classes, it keeps the class towers of the weights that it starts from,
// although the YAML now describes other widths.
void add_class_channels(const NamedTensors& tensors, const std::string& head, const Object& yaml, YamlKeys& keys) {
  const int classes = static_cast<int>(std::min<int64_t>(parse_integer(keys["nc"]).value_or(0), kMaxChannels));
  const int usual = usual_class_channels(inputs_of(tensors, head + ".cv2.0.0.conv"), classes);
  const int first = inputs_of(tensors, head + ".cv3.0.2");
  const int second = keys["end2end"] == "true" ? inputs_of(tensors, head + ".one2one_cv3.0.2") : first;
  if (first == 0 || second == 0 || (first == usual && second == usual && yaml.find("class_channels") == nullptr))
    return;
  keys["class_channels"] = first == second ? std::to_string(first) : fmt::format("[{}, {}]", first, second);
}

// The settings that the modules show and that their YAML may not, as keys of a model YAML.
YamlKeys keys_from_modules(const Object& checkpoint, const Object& model, const NamedTensors& tensors) {
  const Object* sequence = descendant(model, "model");
  const Object* layers = sequence != nullptr ? children_of(*sequence) : nullptr;
  if (layers == nullptr || layers->entries.empty()) return {};
  const Object& yaml = *model.find("yaml");
  YamlKeys keys;
  add_layer_keys(*layers, yaml, keys);
  const auto& [head_index, head] = layers->entries.back();
  if (find_head_module(head->text) == nullptr) return keys;
  for (const char* key : {"nc", "reg_max"}) {
    if (const Object* value = head->find(key); value != nullptr && value->is(Kind::integer))
      keys[key] = std::to_string(value->integer);
  }
  if (const Object* shape = head->find("kpt_shape"); shape != nullptr && shape->items.size() == 2)
    keys["kpt_shape"] = fmt::format("[{}, {}]", shape->items[0]->integer, shape->items[1]->integer);
  keys["end2end"] = fmt::to_string(uses_one_to_one_branch(checkpoint, model, *head));
  if (const Object* stage = descendant(*head, "cv3.0.0"))
    keys["separable_head"] = fmt::to_string(stage->text == "Sequential");
  if (keys.contains("nc")) add_class_channels(tensors, fmt::format("model.{}", head_index->text), yaml, keys);
  // No argument reaches the head's convolutions, so theirs is the model's default.
  if (const Object* activation = descendant(*head, "cv2.0.0.act"))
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
      if (conv != nullptr && conv->text == "Conv2d" && children->find("bn") == nullptr)
        refuse_fused(name, "batch norm");
      if (children->find("one2one_cv2") != nullptr && children->find("cv2") == nullptr)
        refuse_fused(name, "one-to-many branch");
      for (const auto& [key, child] : children->entries) check_module(*child, fmt::format("{}.{}", name, key->text));
    }
    if (module.text == "Conv2d") check_geometry(module, name);
    // The only transposed convolution doubles the size of the masks' prototypes.
    if (module.text == "ConvTranspose2d") check_sides(module, name, {.kernel = 2, .stride = 2});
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
    check_sides(module, name, *built);
    const Object* parameters = module.find("_parameters");
    if (convolution.parameters.size() == 1 && parameters != nullptr && parameters->find("bias") != nullptr)
      refuse(name, "has a bias");
  }

  void check_sides(const Object& module, const std::string& name, const kernels::ConvGeometry& geometry) const {
    for (const auto& [key, expected] : {std::pair{"stride", geometry.stride}, std::pair{"padding", geometry.padding},
                                        std::pair{"dilation", geometry.dilation}}) {
      const Object* sides = module.find(key);
      if (sides == nullptr) continue;
      for (const Object* side : sides->items) {
        if (side->integer != expected) refuse(name, fmt::format("has a {} of {}", key, side->integer));
      }
    }
  }

  void check_epsilon(const Object& module, const std::string& name) const {
    const Object* epsilon = module.find("eps");
    if (epsilon != nullptr && static_cast<float>(epsilon->real) != kNormEpsilon) {
      fail(ErrorKind::data, "{}: {} has an eps of {}, and yolamp's batch norm has {}, as Ultralytics' does by default.",
           file_, name, epsilon->real, kNormEpsilon);
    }
  }

  [[noreturn]] void refuse_fused(std::string_view name, std::string_view lost) const {
    fail(ErrorKind::data,
         "{}: this model is fused: {} has no {}. Ultralytics fuses a model when it predicts or validates, so "
         "use the best.pt or last.pt that training saved.",
         file_, name, lost);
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

void describe_ultralytics(const Object& checkpoint, const Object& model, const std::string& file, Weights& weights) {
  weights.architecture =
      architecture_text(*model.find("yaml"), file, keys_from_modules(checkpoint, model, weights.tensors));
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
