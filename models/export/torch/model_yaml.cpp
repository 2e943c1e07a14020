#include "models/export/torch/model_yaml.h"

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "models/export/torch/classes.h"
#include "models/graph/module.h"
#include "models/heads/anchor_based.h"
#include "models/heads/anchor_free.h"

namespace yolamp::models {
namespace {

using Arguments = std::vector<Pickled>;

bool is_true_or_false(const Yaml& value) {
  return value.is_scalar() && (lower_case(value.text()) == "true" || lower_case(value.text()) == "false");
}

// Every setting that is passed on is a flag, a number or a list of numbers.
Pickled python_value(const Yaml& value) {
  if (value.is_list()) {
    Arguments items;
    for (const Yaml& item : value.items()) items.push_back(python_value(item));
    return Pickled::list(items);
  }
  const std::optional<double> number = parse_number(value.text());
  if (!number) return value.boolean();
  return *number == std::floor(*number) ? Pickled(value.integer()) : *number;
}

std::string activation_call(const kernels::Activation& activation) {
  const std::string_view type = activation_class(activation);
  return fmt::format("nn.{}({})", type, type == "LeakyReLU" ? fmt::to_string(activation.negative_slope) : "");
}

// The row's arguments after the channels, with those that it leaves out taken from `defaults`.
Arguments given_arguments(const Yaml& row, std::string_view defaults) {
  const std::vector<Yaml>& given = row.items()[3].items();
  const Yaml fallback = Yaml::parse(defaults, "a class's defaults", ErrorKind::internal);
  Arguments arguments;
  for (size_t i = 1; i < std::max(given.size(), fallback.items().size() + 1); ++i) {
    const Yaml* usual = i <= fallback.items().size() ? &fallback.items()[i - 1] : nullptr;
    const bool is_given = i < given.size() && !given[i].is_null() && (given[i].is_list() || given[i].text() != "None");
    const Yaml* value = is_given ? &given[i] : usual;
    if (value == nullptr) {
      arguments.emplace_back();
    } else {
      arguments.push_back(usual != nullptr && is_true_or_false(*usual) ? value->boolean() : python_value(*value));
    }
  }
  return arguments;
}

class YamlWriter {
 public:
  YamlWriter(const Graph& graph, const Yaml& root, std::span<const TorchLayer> layers)
      : graph_(graph),
        root_(root),
        layers_(layers),
        for_yolov5_(has_anchors(graph.head)),
        activation_(root.find("activation") != nullptr ? parse_activation(root.at("activation"))
                                                       : kernels::Activation{}) {}

  TorchYaml write(const NamedTensors& tensors) {
    const std::string scale = scale_name();
    PickledEntries keys{{"nc", graph_.head.classes},
                        {"depth_multiple", 1.0},
                        {"width_multiple", 1.0},
                        {"scales", Pickled::dict({{scale, Pickled::list({1.0, 1.0, kMaxChannels})}})},
                        {"scale", scale},
                        {for_yolov5_ ? "ch" : "channels", graph_.input_channels()}};
    if (activation_ != kernels::Activation{}) keys.push_back({"activation", activation_call(activation_)});
    for (const char* key : {"channel_multiple", "sppf_activation"}) {
      if (const Yaml* value = root_.find(key)) keys.push_back({key, python_value(*value)});
    }
    if (for_yolov5_) {
      keys.push_back({"anchors", anchors(tensors)});
    } else {
      add_head_keys(keys);
    }
    const size_t backbone = root_.at("backbone").items().size();
    keys.push_back({"backbone", rows(layers_.first(backbone))});
    keys.push_back({"head", rows(layers_.subspan(backbone))});
    return {Pickled::dict(keys), std::move(lost_)};
  }

 private:
  // With no scale, Ultralytics 8.3 would put C3 units into every C3k2, or fail.
  std::string scale_name() const {
    if (const Yaml* scale = root_.find("scale"); scale != nullptr && !scale->text().empty()) return scale->text();
    const Yaml* scales = root_.find("scales");
    return scales != nullptr ? scales->keys().front().text() : "unscaled";
  }

  Pickled anchors(const NamedTensors& tensors) const {
    std::vector<Arguments> levels(graph_.head.levels.size());
    size_t index = 0;
    for (const kernels::AnchorSize& anchor : anchors_of(graph_, tensors)) {
      Arguments& level = levels.at(index++ / graph_.head.rows_per_cell);
      level.insert(level.end(), {anchor.w, anchor.h});
    }
    Arguments lists;
    for (const Arguments& level : levels) lists.push_back(Pickled::list(level));
    return Pickled::list(lists);
  }

  void add_head_keys(PickledEntries& keys) {
    const TorchModule& head = layers_.back().module;
    if (head.type == "v10Detect") return;
    if (graph_.head.task.kind == TaskKind::pose) keys.push_back({"kpt_shape", keypoint_shape(graph_.head)});
    keys.push_back({"reg_max", distance_bins(head)});
    keys.push_back({"end2end", head.find("one2one_cv2") != nullptr});
    // Ultralytics has no key for this. It goes by the blocks of the model, as we do by default.
    const bool rebuilt_separable = std::ranges::any_of(layers_.first(layers_.size() - 1), [](const TorchLayer& layer) {
      return find_module(layer.block().type)->separable_head;
    });
    const bool separable = head.at("cv3.0.0").type == "Sequential";
    if (separable != rebuilt_separable) lost_.insert(fmt::format("a head with separable_head: {}", separable));
  }

  Pickled rows(std::span<const TorchLayer> layers) {
    Arguments all;
    for (const TorchLayer& layer : layers) all.push_back(&layer == &layers_.back() ? head_row(layer) : row(layer));
    return Pickled::list(all);
  }

  Pickled head_row(const TorchLayer& layer) {
    return Pickled::list({layer.from(), 1, layer.module.type, Pickled::list(head_arguments())});
  }

  Arguments head_arguments() {
    const Head& head = graph_.head;
    if (for_yolov5_) return {"nc", "anchors"};
    if (head.task.kind == TaskKind::detect) return {"nc"};
    if (head.task.kind == TaskKind::obb) return {"nc", head.extra_width};
    if (head.task.kind == TaskKind::pose) return {"nc", "kpt_shape"};
    return {"nc", head.extra_width, stated_channels(attributes_of(head).options.prototype_width)};
  }

  int stated_channels(int channels) {
    if (!for_yolov5_ && channels % 8 != 0) lost_.insert("channels that are no multiple of 8");
    return channels;
  }

  Pickled row(const TorchLayer& layer) {
    const TorchModule& block = layer.block();
    if (for_yolov5_ && !has_yolov5_class(block)) lost_.insert(fmt::format("Ultralytics' {}", block.type));
    const size_t repeats = find_module(block.type)->repeats_inside ? block.at("m").children.size()
                           : layer.is_chain                        ? layer.module.children.size()
                                                                   : 1;
    return Pickled::list({layer.from(), static_cast<int>(repeats),
                          block.type == "Upsample" ? "nn.Upsample" : block.type, Pickled::list(arguments(layer))});
  }

  Arguments arguments(const TorchLayer& layer) {
    const TorchModule& block = layer.block();
    if (block.type == "Concat") return {1};
    if (block.type == "Upsample") return {Pickled(), upsampling_factor(block, graph_), "nearest"};
    Arguments all = arguments_after_channels(layer);
    all.insert(all.begin(), stated_channels(block.output().channels.count()));
    return all;
  }

  // The blocks that are named here have arguments that differ between releases.
  Arguments arguments_after_channels(const TorchLayer& layer) {
    const TorchModule& block = layer.block();
    if (block.type == "Conv" || block.type == "DWConv") return conv_arguments(block);
    if (block.type == "SPPF") return sppf_arguments(block);
    if (block.type == "C3k2") return c3k2_arguments(layer);
    const bool has_no_kernels = block.type == "Bottleneck" && for_yolov5_;
    return given_arguments(layer.row, python_class(has_no_kernels ? "C3" : block.type).defaults);
  }

  Arguments conv_arguments(const TorchModule& conv) {
    const auto [kernel, stride, padding, dilation, groups] = conv.geometry();
    Pickled activation = conv.activation() == activation_;
    if (conv.activation() != activation_ && conv.activation() != kernels::Activation::identity()) {
      activation = activation_call(conv.activation());
      if (!for_yolov5_) lost_.insert("a convolution with an activation of its own");
    }
    if (conv.type == "DWConv") return {kernel, stride, dilation, activation};
    return {kernel, stride, padding, groups, dilation, activation};
  }

  // Ultralytics 8.4.190 gives the first convolution an activation only if the row has no more than the kernel.
  Arguments sppf_arguments(const TorchModule& sppf) {
    const int kernel = pool_kernel(sppf.at("m").output());
    const bool activated = sppf.at("cv1").activation() == activation_;
    if (is_original_sppf(sppf) && (activated || for_yolov5_)) {
      if (!activated) lost_.insert("an SPPF with sppf_activation: false");
      return {kernel};
    }
    if (activated && !for_yolov5_) lost_.insert("sppf_activation in an SPPF with a shortcut or other than 3 pools");
    return {kernel, pool_count(sppf), sppf.adds_input()};
  }

  // Ultralytics 8.4 put a flag for attention after the expansion, so the rest is written only where it is needed.
  static Arguments c3k2_arguments(const TorchLayer& layer) {
    const TorchModule& unit = layer.block().at("m.0");
    const bool attends = unit.type == "Sequential";
    const bool deep = unit.type == "C3k";
    const TorchModule& bottleneck = attends ? unit.at("0") : deep ? unit.at("m.0") : unit;
    const int groups = bottleneck.at("cv2").geometry().groups;
    const Pickled expansion = given_arguments(layer.row, python_class("C3k2").defaults).at(1);
    if (!attends && groups == 1 && bottleneck.adds_input()) return {deep, expansion};
    return {deep, expansion, attends, groups, bottleneck.adds_input()};
  }

  const Graph& graph_;
  const Yaml& root_;
  std::span<const TorchLayer> layers_;
  bool for_yolov5_;
  kernels::Activation activation_;  // the model's default
  std::set<std::string> lost_;
};

}  // namespace

TorchYaml torch_yaml(const Graph& graph, const NamedTensors& tensors, const Yaml& architecture,
                     std::span<const TorchLayer> layers) {
  return YamlWriter(graph, architecture, layers).write(tensors);
}

}  // namespace yolamp::models
