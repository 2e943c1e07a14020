#include "models/graph/graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/error.h"
#include "models/ops/op.h"

namespace yolamp::models {

int Channels::count() const { return std::accumulate(runs.begin(), runs.end(), 0); }

int Channels::padded_count() const {
  int total = 0;
  for (const int run : runs) total += round_up(run, kernels::kChannelAlignment);
  return total;
}

std::vector<int> Channels::positions() const {
  std::vector<int> result;
  int start = 0;
  for (const int run : runs) {
    for (int i = 0; i < run; ++i) result.push_back(start + i);
    start += round_up(run, kernels::kChannelAlignment);
  }
  return result;
}

int Graph::max_stride() const {
  int64_t stride = 32;
  for (const Node& node : nodes) stride = std::lcm(stride, static_cast<int64_t>(std::ceil(node.stride)));
  return static_cast<int>(stride);
}

int Graph::parameter_of(int node, ParameterRole role) const {
  for (const int parameter : nodes[node].parameters) {
    if (parameters[parameter].role == role) return parameter;
  }
  return -1;
}

std::vector<int64_t> Graph::shape_of(const Parameter& parameter) const {
  const Node& node = nodes[parameter.node];
  if (parameter.role != ParameterRole::conv_weight) return {node.channels.count()};
  const int inputs = nodes[node.inputs[0]].channels.count() / parameter.groups;
  if (parameter.is_matrix) return {node.channels.count(), inputs};
  return {node.channels.count(), inputs, parameter.kernel, parameter.kernel};
}

int64_t Graph::parameter_count() const {
  int64_t total = 0;
  for (const HeadTensor& tensor : head.tensors) total += tensor.is_constant ? std::ssize(tensor.initial.values) : 0;
  for (const Parameter& parameter : parameters) {
    const std::vector<int64_t> shape = shape_of(parameter);
    if (!parameter.is_statistic()) total += std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  }
  return total;
}

std::vector<bool> Graph::predicting_nodes(bool and_loss) const {
  std::vector<bool> needed(nodes.size());
  for (const int node : head.loss_outputs) needed[node] = and_loss;
  for (const int node : head.outputs) needed[node] = true;
  for (size_t node = nodes.size(); node-- > 0;) {
    if (!needed[node]) continue;
    for (const int input : nodes[node].inputs) needed[input] = true;
  }
  return needed;
}

int Graph::padded_groups(const Parameter& weight) const {
  const Channels& input = nodes[nodes[weight.node].inputs[0]].channels;
  return weight.groups > 1 && weight.groups == input.count() ? input.padded_count() : weight.groups;
}

std::vector<Shape> Graph::shapes(const Shape& images) const {
  std::vector<Shape> result{images};
  for (size_t i = 1; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    const Shape shape = result[node.inputs[0]];
    for (const int input : node.inputs) {
      if (result[input].h == shape.h && result[input].w == shape.w) continue;
      fail(ErrorKind::usage,
           "{}: at {}x{}, layer {} joins maps of {}x{} and {}x{}. Check the padding of the layers before it.", name,
           images.w, images.h, node.layer, shape.w, shape.h, result[input].w, result[input].h);
    }
    const auto side = [&](int input) { return node.op->output_size ? node.op->output_size(node, input) : input; };
    result.push_back({shape.n, side(shape.h), side(shape.w), node.channels.padded_count()});
    if (std::min(result.back().h, result.back().w) < 1) {
      fail(ErrorKind::usage, "{}: at {}x{}, the map of layer {} is smaller than its kernel. Use a larger --imgsz.",
           name, images.w, images.h, node.layer);
    }
  }
  return result;
}

}  // namespace yolamp::models
