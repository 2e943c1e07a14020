#include "models/weights/model.h"

#include <algorithm>

#include "common/listing.h"
#include "common/log.h"
#include "common/text.h"
#include "common/yaml.h"
#include "models/graph/architecture.h"
#include "models/heads/anchor_based.h"
#include "models/heads/anchor_free.h"
#include "models/weights/initialize.h"

namespace yolamp::models {
namespace {

// The head's sizes as the tensors have them, since training may have overridden the YAML's.
GraphOptions options_of(const Weights& weights) {
  return {.classes = static_cast<int>(weights.names.size()),
          .anchors_per_level = anchors_per_level_in(weights.tensors),
          .from_weights = true};
}

ConfigText architecture_of(const Weights& weights, const std::string& source) {
  if (weights.architecture.empty()) {
    fail(ErrorKind::data, "{}: this file holds tensors but no architecture. Train from it with --cfg.", source);
  }
  return {source + " (its architecture)", weights.architecture};
}

std::vector<std::string> numbered_names(int classes) {
  std::vector<std::string> names(classes);
  for (int i = 0; i < classes; ++i) names[i] = std::to_string(i);
  return names;
}

void log_transfer(Transfer result, const std::string& source, const Graph& graph) {
  if (result.whole == 0 && result.partial.empty()) {
    fail(ErrorKind::data, "{}: none of its tensors fits {}. Leave out --cfg to use its own architecture.", source,
         graph.name);
  }
  log::info("Weights: {} of {} tensors carried over whole from {}.", result.whole, graph.parameters.size(), source);
  if (result.adapted_from > 0)
    log::info("  The first layer is adapted from {} to {} input channels.", result.adapted_from,
              graph.input_channels());
  if (!result.partial.empty()) {
    log::info("  {}Classes matched by name: {}. New classes: {}.",
              graph.head.first_class_channel > 0 ? "The head keeps its box and objectness rows. " : "",
              graph.head.classes - std::ssize(result.new_classes), first_few(result.new_classes));
  }
  // Starting another task from a detector is usual, and deserves no warning.
  if (std::erase_if(result.left, [&](const std::string& name) { return serves_task_alone(graph.head, name); }) > 0)
    log::info("  Layers for the {} start fresh.", words_for(graph.head.task.kind).results);
  if (!result.left.empty()) {
    log::warn("{} tensors are missing there or have another shape, and start fresh: {}.", result.left.size(),
              first_few(result.left));
  }
}

// Tensors compute what they learned only with the SPPF that they were trained in, so they bring it to another YAML. One
// that is as its own row would be built today stays behind, so that a YOLO26 which starts from a YOLO11 is a YOLO26.
SppfActivations sppf_trained_with(const ModelSource& source) {
  if (source.weights.architecture.empty()) return {};
  const Yaml root = Yaml::parse(source.weights.architecture, source.weights_path, ErrorKind::data);
  const SppfActivations usual = new_sppf_activations(root);
  SppfActivations activations = sppf_activations(root);
  std::erase_if(activations, [&](const auto& layer) { return layer.second == usual.at(layer.first); });
  return activations;
}

GraphOptions options_of(const ModelSource& source) {
  return source.own_architecture ? options_of(source.weights) : GraphOptions{};
}

}  // namespace

ModelSource read_model_source(const std::string& weights, const std::string& cfg) {
  if (cfg.ends_with(".pt") || cfg.ends_with(".safetensors"))
    fail(ErrorKind::usage, "--cfg {}: this names weights, not a model YAML. Give it to --weights.", cfg);
  ModelSource source{.weights_path = weights, .own_architecture = !weights.empty() && cfg.empty()};
  if (!weights.empty()) source.weights = read_weights(weights);
  source.architecture =
      source.own_architecture
          ? architecture_of(source.weights, weights)
          : find_architecture(cfg.empty() ? std::string(kDefaultArchitecture) : cfg, sppf_trained_with(source));
  GraphOptions options = options_of(source);
  options.classes = 1;  // the data may yet name them
  source.head = build_graph(source.architecture, options).head;
  return source;
}

Model starting_model(const ModelSource& source, const ModelRequest& request) {
  ConfigText architecture = source.architecture;
  if (request.channels > 0) architecture = with_input_channels(architecture, request.channels);
  const TaskSpec& task = source.head.task;
  if (task.kind == TaskKind::pose && request.keypoints.count > 0 && request.keypoints != task.keypoints)
    architecture = with_keypoints(architecture, request.keypoints);
  GraphOptions options = options_of(source);
  if (!request.names.empty()) options.classes = static_cast<int>(request.names.size());
  if (request.anchors_per_level > 0) options.anchors_per_level = request.anchors_per_level;

  Model model{build_graph(architecture, options)};
  if (source.own_architecture) model.graph.name = source.weights_path;
  const Graph& graph = model.graph;
  model.weights = {fresh_tensors(graph, request.seed), architecture.text,
                   request.names.empty() ? numbered_names(graph.head.classes) : request.names};
  model.weights.input.channels = graph.input_channels();
  model.anchors_are_guessed = anchors_are_guessed(graph.head) || request.anchors_per_level > 0;
  log::info("Model: {}, {} classes, {} parameters.", graph.name, graph.head.classes,
            with_commas(graph.parameter_count()));
  if (source.weights_path.empty()) return model;

  log_transfer(transfer(source.weights, graph, model.weights.names, model.weights.tensors), source.weights_path, graph);
  if (!has_anchors(graph.head)) return model;
  // Anchors that the user wrote into --cfg win over the file's.
  if (request.anchors_per_level == 0 && (source.own_architecture || anchors_are_guessed(graph.head))) {
    if (take_anchors(source.weights.tensors, graph, model.weights.tensors)) model.anchors_are_guessed = false;
  } else {
    log::info("  Its anchors are not used, since {} sets them.",
              request.anchors_per_level > 0 ? "a hyperparameter" : "--cfg");
  }
  return model;
}

Model trained_model(Weights weights, const std::string& source) {
  Model model{build_graph(architecture_of(weights, source), options_of(weights)), std::move(weights)};
  Graph& graph = model.graph;
  graph.name = source;
  InputSpec& input = model.weights.input;
  input.channels = graph.input_channels();
  if (!input.ranges.empty() && std::ssize(input.ranges) != input.channels) {
    fail(ErrorKind::data, "{}: it has pixel limits for {} channels, but its architecture takes {}.", source,
         input.ranges.size(), input.channels);
  }
  const auto expect = [&](const std::string& name, const std::vector<int64_t>& shape) {
    const auto found = model.weights.tensors.find(name);
    if (found == model.weights.tensors.end() || found->second.shape != shape) {
      fail(ErrorKind::data, "{}: the tensor {} is missing, or does not have the shape that its architecture needs.",
           source, name);
    }
  };
  for (const Parameter& parameter : graph.parameters) expect(parameter.name, graph.shape_of(parameter));
  for (const HeadTensor& tensor : graph.head.tensors) {
    if (!tensor.is_constant) expect(tensor.name, tensor.initial.shape);
  }
  if (model.weights.names.empty()) model.weights.names = numbered_names(graph.head.classes);
  return model;
}

void warn_of_sppf_activation(const Model& model) {
  if (has_anchors(model.graph.head)) return;
  const Yaml root = Yaml::parse(model.weights.architecture, model.graph.name, ErrorKind::data);
  const SppfActivations built = new_sppf_activations(root);
  for (const auto& [layer, activated] : sppf_activations(root)) {
    if (activated == built.at(layer)) continue;
    log::warn(
        "These weights were trained {} the activation in SPPF, and Ultralytics 8.4.190 builds layer {} {} it. Set "
        "model.model[{}].cv1.act = {} before you load them, or the model will predict wrongly.",
        activated ? "with" : "without", layer, activated ? "without" : "with", layer,
        activated ? fmt::format("model.model[{}].cv2.act", layer) : "torch.nn.Identity()");
  }
}

int fit_image_size(const Graph& graph, int size) {
  const int stride = graph.max_stride();
  // Below two cells a side, a batch of one image would leave batch norm nothing to measure.
  const int fitted = std::max(round_up(size, stride), 2 * stride);
  if (fitted != size)
    log::warn("--imgsz {} is rounded up to {}: it must be a multiple of the stride, {}, and at least twice that.", size,
              fitted, stride);
  return fitted;
}

}  // namespace yolamp::models
