#include "models/export/check/layers.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "models/ops/op.h"

namespace yolamp::models {
namespace {

// The largest difference, as a share of the largest value. Values that are all near 0 may underflow in fp16.
double layer_distance(const HostTensor& actual, const HostTensor& expected) {
  require(actual.shape == expected.shape, "each layer of an exported file has the model's shape");
  double difference = 0;
  double size = 1e-2;
  for (size_t i = 0; i < actual.values.size(); ++i) {
    if (std::isnan(actual.values[i])) return std::numeric_limits<double>::infinity();
    difference = std::max<double>(difference, std::abs(actual.values[i] - expected.values[i]));
    size = std::max<double>(size, std::abs(expected.values[i]));
  }
  return difference / size;
}

}  // namespace

int original_node(const Graph& graph, const OnnxReader::Layer& layer) {
  const auto weight = std::ranges::find(graph.parameters, layer.conv->inputs[1], &Parameter::name);
  expect(weight != graph.parameters.end(), *layer.conv, "have weights that the model has");
  int node = weight->node;
  for (int later = node + 1; later < std::ssize(graph.nodes); ++later) {
    const auto folded_nodes = graph.nodes[later].op->folded_nodes;
    if (folded_nodes != nullptr && std::ranges::count(folded_nodes(graph, later), node) > 0) node = later;
  }
  return node;
}

std::string find_wrong_layer(Reference& reference, const OnnxReader& file, Network& network, const Shape& images) {
  const Graph& graph = reference.network().graph();
  // Every layer's value is kept, so the picture is small. Its coarsest map still reaches each weight of a 7x7 kernel.
  const int side = 4 * graph.max_stride();
  const Pictures picture({1, std::min(images.h, side), std::min(images.w, side), images.c});

  // The index of each layer, by its node in either graph.
  using Indices = std::map<int, size_t>;
  Indices in_model;
  Indices in_file;
  const size_t count = file.layers().size();
  for (size_t i = 0; i < count; ++i)
    in_model[original_node(graph, file.layers()[i])] = in_file[file.layers()[i].node] = i;

  std::vector<HostTensor> expected(count);
  reference.network().run(picture.input(), [&](const StepCall& call) {
    if (in_model.contains(call.step.node)) expected[in_model.at(call.step.node)] = value_made_by(call);
  });
  const auto distances = [&](Network& other, const Indices& indices) {
    std::vector<double> result(count);
    other.run(picture.input(), [&](const StepCall& call) {
      if (!indices.contains(call.step.node)) return;
      const size_t i = indices.at(call.step.node);
      result[i] = layer_distance(value_made_by(call), expected[i]);
      replace_value(call, expected[i]);
    });
    return result;
  };
  const std::vector<double> errors = distances(network, in_file);
  const std::vector<double> limits = reference.limits(errors, reference.is_half() ? 2e-3 : 1e-4, 1,
                                                      [&](Network& copy) { return distances(copy, in_model); });
  for (size_t i = 0; i < count; ++i) {
    if (errors[i] <= limits[i]) continue;
    return fmt::format("its layer {} differs from the model's by {:.2g}, and {:.2g} is the most allowed",
                       file.layers()[i].conv->name, errors[i], limits[i]);
  }
  return {};
}

}  // namespace yolamp::models
