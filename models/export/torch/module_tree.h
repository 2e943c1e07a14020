#pragma once

#include "common/yaml.h"
#include "kernels/convolution.h"
#include "kernels/math/activation.h"
#include "models/export/torch/pickled.h"
#include "models/graph/graph.h"

namespace yolamp::models {

// One torch.nn.Module of a model. The nodes of a graph are named after the paths of these, as in "model.2.cv1.conv",
// so the graph gives the whole tree.
struct TorchModule {
  std::string name;       // within its parent
  std::string_view type;  // the Python class, without its package
  std::vector<TorchModule> children;
  std::vector<const Node*> nodes;  // all that it and its children compute, in order

  // Null if it has no module at that path.
  const TorchModule* find(std::string_view path) const;
  const TorchModule& at(std::string_view path) const;

  const Node& output() const { return *nodes.back(); }
  // Whether its last convolution has a shortcut around it.
  bool adds_input() const { return output().inputs.size() == 2; }
  // These two are for a Conv.
  const kernels::ConvGeometry& geometry() const { return nodes.front()->as<kernels::ConvGeometry>(); }
  const kernels::Activation& activation() const { return output().as<kernels::Activation>(); }
};

// One row of a model YAML, and the module that it makes.
struct TorchLayer {
  const Yaml& row;
  TorchModule module;
  bool is_chain = false;  // `module` is a Sequential of the row's repeats

  // The module, or its first repeat.
  const TorchModule& block() const { return is_chain ? module.children.front() : module; }
  // The layers that it reads. As in Ultralytics' files, -1 is the one before.
  std::vector<int> sources() const;
  // The same as Python has it: a list for a module that takes many inputs, and otherwise a number.
  Pickled from() const;
};

// `architecture` is the YAML that `graph` was built from. The result refers to both.
std::vector<TorchLayer> torch_layers(const Graph& graph, const Yaml& architecture);

std::string_view activation_class(const kernels::Activation& activation);
// Of an anchor-free head: its `reg_max`.
int distance_bins(const TorchModule& head);
int pool_kernel(const Node& max_pool);

}  // namespace yolamp::models
