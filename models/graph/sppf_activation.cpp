#include "models/graph/sppf_activation.h"

#include <fmt/ranges.h>

#include <vector>

#include "models/heads/modules.h"

namespace yolamp::models {
namespace {

struct SppfRows {
  std::map<int, size_t> arguments;  // the number that each SPPF layer has
  bool anchor_based = false;
};

// Malformed rows are passed over: build_graph() reports them, and weights that only lend their tensors may have some.
SppfRows find_sppf_rows(const Yaml& root) {
  // The key decides for a head that we lack, such as YOLOv5's Segment.
  SppfRows found{.anchor_based = root.find("anchors") != nullptr};
  int layer = -1;
  for (const char* part : {"backbone", "head"}) {
    const Yaml* rows = root.find(part);
    if (rows == nullptr || !rows->is_list()) continue;
    for (const Yaml& row : rows->items()) {
      ++layer;
      if (!row.is_list() || row.items().size() != 4 || !row.items()[2].is_scalar() || !row.items()[3].is_list())
        continue;
      const std::string& module = row.items()[2].text();
      if (module == "SPPF") found.arguments[layer] = row.items()[3].items().size();
      if (find_head_module(module) != nullptr) found.anchor_based = !is_ultralytics_schema(row);
    }
  }
  return found;
}

}  // namespace

SppfActivations sppf_activations(const Yaml& root) {
  const SppfRows rows = find_sppf_rows(root);
  const Yaml* stated = root.find(kSppfActivationKey);
  const bool listed = stated != nullptr && stated->is_list();
  const bool all = stated == nullptr ? rows.anchor_based : !listed && stated->boolean();
  SppfActivations activations;
  for (const auto& [layer, arguments] : rows.arguments) activations[layer] = all;
  if (!listed) return activations;
  for (const Yaml& layer : stated->items()) {
    if (!activations.contains(layer.integer())) layer.fail("layer {} is not an SPPF.", layer.integer());
    activations[layer.integer()] = true;
  }
  return activations;
}

SppfActivations new_sppf_activations(const Yaml& root, const SppfActivations& trained_with) {
  const SppfRows rows = find_sppf_rows(root);
  SppfActivations activations;
  for (const auto& [layer, arguments] : rows.arguments)
    activations[layer] = rows.anchor_based || (trained_with.contains(layer) ? trained_with.at(layer) : arguments <= 2);
  return activations;
}

std::string sppf_activation_value(const SppfActivations& activations) {
  std::vector<int> layers;
  for (const auto& [layer, activated] : activations) {
    if (activated) layers.push_back(layer);
  }
  if (layers.empty() || layers.size() == activations.size()) return fmt::to_string(!layers.empty());
  return fmt::format("[{}]", fmt::join(layers, ", "));
}

}  // namespace yolamp::models
