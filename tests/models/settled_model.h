#pragma once

#include "models/export/check/network.h"
#include "models/graph/architecture.h"
#include "models/weights/initialize.h"
#include "models/weights/model.h"

namespace yolamp::testing {

// A model as a short training leaves it: its weights are still random, but its running statistics are those of the
// pictures. Each layer then amplifies the rounding errors of the layers before it.
inline models::Model settled_model(Backend& backend, const ConfigText& architecture, const models::Pictures& pictures) {
  using models::ParameterRole;
  models::Model model{models::build_graph(architecture, {.classes = 3}), {{}, architecture.text, {"a", "b", "c"}}};
  const models::Graph& graph = model.graph;
  model.weights.tensors = models::fresh_tensors(graph, 5);
  models::Network(backend, graph, model.weights.tensors).run(pictures.input(), [&](const models::StepCall& call) {
    const int norm = call.step.node + 1;
    if (norm == std::ssize(graph.nodes) || graph.parameter_of(norm, ParameterRole::running_mean) < 0) return;
    // The next step must see the new value too.
    const auto set = [&](ParameterRole role, int channel, int position, double value) {
      const int parameter = graph.parameter_of(norm, role);
      model.weights.tensors.at(graph.parameters[parameter].name).values[channel] = static_cast<float>(value);
      models::Parameters& running = call.binding.parameters;
      running.statistics.data()[running.layout().offset(parameter) + position] = static_cast<float>(value);
    };
    const Tensor output = call.write(0);
    const auto count = static_cast<double>(output.shape.pixels());
    int channel = 0;
    for (const int position : call.node().channels.positions()) {
      double mean = 0;
      double square = 0;
      for (int64_t pixel = 0; pixel < output.shape.pixels(); ++pixel) {
        const double value = static_cast<const float*>(output.data)[pixel * output.pitch + position];
        mean += value / count;
        square += value * value / count;
      }
      set(ParameterRole::running_mean, channel, position, mean);
      set(ParameterRole::running_variance, channel++, position, square - mean * mean);
    }
  });
  return model;
}

}  // namespace yolamp::testing
