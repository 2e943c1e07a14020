#pragma once

#include <set>
#include <span>

#include "models/export/torch/module_tree.h"
#include "models/weights/host_tensor.h"

namespace yolamp::models {

// A model's `yaml` attribute, from which Ultralytics' and YOLOv5's trainers build the model again, as our reader does.
struct TorchYaml {
  Pickled dict;
  std::set<std::string> lost;  // what their trainer cannot build from any YAML, as noun phrases
};

// Their parsers differ from ours and from each other in scaling and in defaults. So the result has the model's real
// channels and repeats, with multiples of 1, and spells out the arguments.
TorchYaml torch_yaml(const Graph& graph, const NamedTensors& tensors, const Yaml& architecture,
                     std::span<const TorchLayer> layers);

}  // namespace yolamp::models
