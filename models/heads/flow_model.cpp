#include "models/heads/flow_model.h"

#include <array>
#include <cmath>

#include "models/ops/op.h"

namespace yolamp::models {
namespace {

constexpr OpType kFlowPart{};
constexpr int kFlowAxes = 2;

// Xavier's initialisation with a small gain leaves a fresh flow to its biases.
Value add_flow_layer(const Scope& scope, Value x, int outputs) {
  constexpr double kGain = 0.01;
  Node node = node_after(scope, kFlowPart, x);
  node.channels = {{outputs}};
  Parameter& weight = add_parameter(scope, node, "weight", ParameterRole::conv_weight);
  weight.is_matrix = true;
  weight.initial_bound = kGain * std::sqrt(6.0 / (scope.channels(x) + outputs));
  add_parameter(scope, node, "bias", ParameterRole::bias);
  return add_node(scope, std::move(node));
}

// PyTorch's module keeps the base distribution, and the coordinate that each coupling keeps, among its buffers.
void add_flow_buffers(const Scope& scope) {
  HostTensor mask{{kernels::kFlowCouplings, kFlowAxes}, {}};
  for (int coupling = 0; coupling < kernels::kFlowCouplings; ++coupling) {
    for (int axis = 0; axis < kFlowAxes; ++axis) mask.values.push_back(axis == kernels::changed_axis(coupling) ? 0 : 1);
  }
  std::vector<HeadTensor>& tensors = scope.graph.head.tensors;
  tensors.push_back({(scope / "loc").name, {{kFlowAxes}, {0, 0}}});
  tensors.push_back({(scope / "cov").name, {{kFlowAxes, kFlowAxes}, {1, 0, 0, 1}}});
  tensors.push_back({(scope / "mask").name, std::move(mask)});
}

}  // namespace

int add_flow_model(const Scope& scope, Value x) {
  constexpr std::array<int, kernels::kFlowLayers> kOutputs{kernels::kFlowWidth, kernels::kFlowWidth, kFlowAxes};
  Graph& graph = scope.graph;
  Node node = node_after(scope, kFlowPart, x);
  node.channels = {{kFlowAxes}};
  const Value flow = add_node(scope, std::move(node));
  const auto first = static_cast<int>(graph.parameters.size());
  for (int net = 0; net < kernels::kFlowNets; ++net) {
    const int coupling = net / 2;
    const Scope layers = scope / (net == kernels::scale_net(coupling) ? "s" : "t") / coupling;
    Value last = flow;
    // The activations take the odd numbers.
    for (int layer = 0; layer < kernels::kFlowLayers; ++layer)
      last = add_flow_layer(layers / (2 * layer), last, kOutputs.at(layer));
  }
  for (int parameter = first; parameter < std::ssize(graph.parameters); ++parameter)
    graph.nodes[flow.node].parameters.push_back(parameter);
  add_flow_buffers(scope);
  return flow.node;
}

kernels::Flow flow_of(const StepCall& call) {
  const ParameterLayout& layout = call.binding.parameters.layout();
  auto next = call.node().parameters.begin();
  const auto take = [&] {
    const int parameter = *next++;
    const int64_t offset = layout.offset(parameter);
    const bool is_frozen = layout.is_frozen(call.graph().parameters[parameter].node);
    return kernels::FlowParameter{call.binding.parameters.values.data() + offset,
                                  is_frozen ? nullptr : call.binding.loss.gradients + offset};
  };
  kernels::Flow flow{};
  for (auto& net : flow.layers) {
    for (kernels::Flow::Layer& layer : net) layer = {take(), take()};
  }
  return flow;
}

}  // namespace yolamp::models
