#pragma once

#include <set>
#include <span>

#include "models/export/check/onnx_index.h"
#include "models/graph/builder.h"

namespace yolamp::models {

// Rebuilds a graph from a file's nodes and constants alone. It walks from a value back to the image, and each op reads
// its own nodes. A node that no op can express exactly is an internal error.
class OnnxReader {
 public:
  // Reads the network behind `results`, up to the last convolutions before them, and that behind any prototypes.
  // `file` must outlive this.
  OnnxReader(const OnnxIndex& file, std::span<const std::string> results);

  // A Conv of the file, with the activation and the residual that may follow it.
  struct Layer {
    const OnnxNode* conv;
    int node;  // makes the layer's value, and its first input is the convolution without the bias
  };

  // The outputs of its schedules are those convolutions' results, which are the logits, and then any prototypes.
  const Graph& graph() const { return graph_; }
  const NamedTensors& tensors() const { return tensors_; }
  // In the order that they run.
  const std::vector<Layer>& layers() const { return layers_; }
  // The file's name for each of the graph's outputs, by node.
  const std::map<int, std::string>& outputs() const { return outputs_; }
  bool gives_output(const Layer& layer) const { return outputs_.contains(layer.node); }

  // The rest is for OpType::read_onnx.
  const OnnxIndex& file() const { return file_; }
  OnnxType type() const { return file_.model().input.type; }
  Scope scope(const OnnxNode& node) { return {graph_, row_, 0, node.name, {}}; }
  Value input(const OnnxNode& node, size_t index = 0) { return value_of(node.inputs.at(index)); }
  // Gives a parameter of our `node` its value, which was read from `source`.
  void set(const OnnxNode& source, int node, ParameterRole role, HostTensor tensor);
  void add_layer(const OnnxNode& conv, Value value) { layers_.push_back({&conv, value.node}); }

 private:
  void find_logits(const std::string& value, std::set<std::string>& seen);
  int add_output(const std::string& name);
  Value value_of(const std::string& name);

  const OnnxIndex& file_;
  Yaml row_;
  Graph graph_;
  NamedTensors tensors_;
  std::map<int, std::string> outputs_;
  std::vector<Layer> layers_;
  std::map<std::string, Value> values_;
};

// The first number of a list attribute, which must be at least `least`.
int first_of(const OnnxNode& node, const std::string& attribute, int least = 1);

}  // namespace yolamp::models
