#include "models/export/int8/simulation.h"

#include <array>

#include "models/export/check/layers.h"
#include "models/export/int8/dequantize.h"
#include "models/ops/op.h"
#include "models/plan/scheduler.h"

namespace yolamp::models {
namespace {

struct Rounding {
  Quantizer quantizer;
  std::vector<float> bias;  // is added first, and has the padding of the node's channels
};

// This works on host memory, and so is no op of a backend.
void run_rounding(const StepCall& call) {
  const Quantizer quantizer = call.node().as<Rounding>().quantizer;
  const float* bias = call.node().as<Rounding>().bias.data();
  const Tensor input = call.read(0);
  const Tensor output = call.write(0);
  for (int64_t pixel = 0; pixel < input.shape.pixels(); ++pixel) {
    const float* x = static_cast<const float*>(input.data) + pixel * input.pitch;
    float* y = static_cast<float*>(output.data) + pixel * output.pitch;
    for (int c = 0; c < input.shape.c; c += kernels::kChannelAlignment) {
      // The compiler vectorises a block of a fixed size that overlaps nothing.
      std::array<float, kernels::kChannelAlignment> block{};
      for (int i = 0; i < kernels::kChannelAlignment; ++i) block[i] = quantizer.round(x[c + i] + bias[c + i]);
      std::ranges::copy(block, y + c);
    }
  }
}

constexpr StepType kRounding{"rounding", run_rounding};
constexpr OpType kRoundingOp{
    .forward = [](Scheduler& plan, int node) { plan.emit(kRounding, node, {plan.input(node)}, {plan.output(node)}); }};

// Returns the new node. `bias` is empty, or has a number for each channel.
int add_rounding(Graph& graph, int input, const Quantizer& quantizer, std::span<const float> bias) {
  const Node& source = graph.nodes[input];
  Rounding rounding{quantizer, std::vector<float>(source.channels.padded_count())};
  const std::vector<int> positions = source.channels.positions();
  for (size_t c = 0; c < bias.size(); ++c) rounding.bias[positions[c]] = bias[c];
  graph.nodes.push_back({.op = &kRoundingOp,
                         .name = source.name + ".rounding",
                         .layer = source.layer,
                         .inputs = {input},
                         .channels = source.channels,
                         .stride = source.stride,
                         .attributes = std::move(rounding)});
  return static_cast<int>(graph.nodes.size()) - 1;
}

}  // namespace

Model simulated_int8(const OnnxModel& file, const Model& original) {
  const Dequantized parts = dequantized(file);
  const OnnxIndex index(parts.model);
  const OnnxReader reader(index, {&file.outputs[0].name, 1});
  const Graph& plain = reader.graph();

  // A layer is a convolution, and then a node that adds the bias. Each of the two may have its input rounded.
  std::map<int, std::optional<Quantizer>> quantizers;
  for (const OnnxReader::Layer& layer : reader.layers()) {
    const auto found = parts.quantizers.find(layer.conv->name);
    if (found == parts.quantizers.end()) continue;
    quantizers[plain.nodes[layer.node].inputs[0]] = found->second.input;
    quantizers[layer.node] = found->second.output;
  }

  Model model{{.name = original.graph.name, .parameters = plain.parameters, .head = original.graph.head},
              {.tensors = reader.tensors(), .names = original.weights.names}};
  Graph& graph = model.graph;
  std::vector<int> moved;  // the new index of each of the plain nodes
  for (Node node : plain.nodes) {
    const auto old = static_cast<int>(moved.size());
    for (int& input : node.inputs) input = moved[input];
    if (const std::optional<Quantizer> quantizer = quantizers[old]) {
      require(node.inputs[0] != Graph::kImage, "an int8 file does not round the image");
      // A convolution's output is rounded with its bias, so the rounding takes that over.
      std::vector<float> bias;
      if (const int parameter = plain.parameter_of(old, ParameterRole::bias); parameter >= 0) {
        std::vector<float>& values = model.weights.tensors.at(plain.parameters[parameter].name).values;
        bias = std::exchange(values, std::vector<float>(values.size()));
      }
      node.inputs[0] = add_rounding(graph, node.inputs[0], *quantizer, bias);
    }
    moved.push_back(static_cast<int>(graph.nodes.size()));
    graph.nodes.push_back(std::move(node));
  }
  for (Parameter& parameter : graph.parameters) parameter.node = moved[parameter.node];

  // Decoding reads only these of the head's nodes.
  std::map<int, int> outputs;
  for (const OnnxReader::Layer& layer : reader.layers()) {
    if (reader.gives_output(layer)) outputs[original_node(original.graph, layer)] = moved[layer.node];
  }
  for (int& node : graph.head.outputs) node = outputs.at(node);
  for (int& node : graph.head.levels) node = outputs.at(node);
  if (graph.head.prototypes >= 0) graph.head.prototypes = graph.head.outputs.back();
  for (const HeadTensor& tensor : graph.head.tensors) {
    if (!tensor.is_constant) model.weights.tensors[tensor.name] = original.weights.tensors.at(tensor.name);
  }
  return model;
}

}  // namespace yolamp::models
