#pragma once

#include <any>
#include <string>
#include <vector>

#include "kernels/tensor.h"
#include "models/heads/head.h"

namespace yolamp::models {

struct OpType;  // models/ops/op.h

constexpr float kNormEpsilon = 1e-3F;
constexpr float kNormMomentum = 0.03F;

// A value's channels, as the runs that were concatenated. In memory, each run is padded with zeros to a multiple of
// kChannelAlignment.
struct Channels {
  std::vector<int> runs;

  int count() const;
  int padded_count() const;
  // The index in memory of each channel.
  std::vector<int> positions() const;
};

enum class ParameterRole { conv_weight, norm_weight, bias, running_mean, running_variance };

struct Parameter {
  std::string name;  // as in PyTorch's state dict
  ParameterRole role;
  int node;
  int kernel = 1;  // these two shape a convolution's weight
  int groups = 1;
  bool is_matrix = false;    // it is a Linear layer's weight, which files hold without the kernel's two axes
  double initial_bound = 0;  // of its fresh values, if that is not PyTorch's default

  bool is_statistic() const { return role == ParameterRole::running_mean || role == ParameterRole::running_variance; }
};

// One use of an op, and the one value that it makes.
struct Node {
  const OpType* op = nullptr;
  std::string name;         // "model.2.cv1.conv"
  int layer = -1;           // the row of the model YAML
  std::vector<int> inputs;  // earlier nodes
  Channels channels;
  double stride = 1;            // image pixels per pixel of this value
  bool detached = false;        // no gradient goes back to its inputs
  std::vector<int> parameters;  // those that its steps read
  std::any attributes;          // a struct that the op defines

  template <class Attributes>
  const Attributes& as() const {
    return std::any_cast<const Attributes&>(attributes);
  }
};

// A network as a list of ops in the order that they run. It knows no batch size, precision or device.
struct Graph {
  static constexpr int kImage = 0;  // the first node

  std::string name;
  std::vector<Node> nodes;
  std::vector<Parameter> parameters;
  std::vector<int> layer_outputs;  // the last node of each row of the YAML, except the head's row
  Head head;

  int layers() const { return static_cast<int>(layer_outputs.size()) + 1; }
  int input_channels() const { return nodes[kImage].channels.count(); }
  // Image sizes must be a multiple of this.
  int max_stride() const;
  // The index of the node's parameter that has this role, or -1.
  int parameter_of(int node, ParameterRole role) const;
  // The shape in PyTorch's layout, without padding.
  std::vector<int64_t> shape_of(const Parameter& parameter) const;
  // Counts as PyTorch does: the learned parameters and the head's constants, but no running statistics.
  int64_t parameter_count() const;
  // For each node, whether predictions depend on it, or with `and_loss` whether validation's loss does.
  std::vector<bool> predicting_nodes(bool and_loss = false) const;

  // A depthwise convolution has a group for each channel of padding too.
  int padded_groups(const Parameter& weight) const;
  // The shape of every node, with padded channels. Sizes that do not fit together are a usage error.
  std::vector<Shape> shapes(const Shape& images) const;
};

}  // namespace yolamp::models
