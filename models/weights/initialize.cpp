#include "models/weights/initialize.h"

#include <algorithm>
#include <cmath>

#include "common/random.h"
#include "common/rounding.h"
#include "common/text.h"
#include "models/weights/element_type.h"

namespace yolamp::models {
namespace {

HostTensor fresh_tensor(const Graph& graph, const Parameter& parameter, uint64_t seed) {
  HostTensor tensor{graph.shape_of(parameter), {}};
  const bool ones = parameter.role == ParameterRole::norm_weight || parameter.role == ParameterRole::running_variance;
  tensor.values.resize(element_count(tensor.shape).value(), ones ? 1 : 0);
  const int weight = graph.parameter_of(parameter.node, ParameterRole::conv_weight);
  if (weight < 0) return tensor;
  const std::vector<int64_t> shape = graph.shape_of(graph.parameters[weight]);
  const int64_t fan_in = element_count(shape).value() / shape[0];
  const double bound =
      parameter.initial_bound > 0 ? parameter.initial_bound : 1 / std::sqrt(static_cast<double>(fan_in));
  Random random{hash_name(parameter.name), seed};
  for (float& value : tensor.values) value = static_cast<float>(random.uniform(-bound, bound));
  return tensor;
}

// For each class, its index in `source`, or -1.
std::vector<int> match_classes(std::span<const std::string> names, const Weights& source, int64_t source_classes) {
  std::vector<int> matches;
  const bool named = std::ssize(source.names) == source_classes;
  const bool same_count = std::ssize(names) == source_classes;
  for (const std::string& name : names) {
    const auto index = static_cast<int>(matches.size());
    auto found = std::ranges::find(source.names, name);
    if (found == source.names.end()) found = std::ranges::find(source.names, lower_case(name), lower_case);
    // With as many classes as before, a class with a new name was most likely renamed, so it keeps its index.
    const bool in_place = same_count && (!named || found == source.names.end() || source.names[index] == name);
    matches.push_back(in_place                               ? index
                      : named && found != source.names.end() ? static_cast<int>(found - source.names.begin())
                                                             : -1);
  }
  return matches;
}

// Whether the two differ at most in their number of rows.
bool has_same_rows(const HostTensor& theirs, const HostTensor& ours) {
  return !theirs.shape.empty() &&
         std::ranges::equal(std::span(theirs.shape).subspan(1), std::span(ours.shape).subspan(1));
}

// The number of classes in a head tensor of the source, or 0 if its rows cannot be ours.
int64_t classes_in(const HostTensor& from, const HostTensor& to, const Head& head, const Weights& source) {
  for (const HeadTensor& ours : head.tensors) {
    const auto theirs = source.tensors.find(ours.name);
    if (!ours.is_constant && theirs != source.tensors.end() && !has_same_rows(theirs->second, ours.initial)) return 0;
  }
  if (!has_same_rows(from, to) || from.shape[0] % head.rows_per_cell != 0) return 0;
  return std::max<int64_t>(from.shape[0] / head.rows_per_cell - head.first_class_channel, 0);
}

void copy_head_rows(const HostTensor& from, HostTensor& to, const Head& head, std::span<const int> matches) {
  const int groups = head.rows_per_cell;
  const int first = head.first_class_channel;
  const int64_t row_size = std::ssize(to.values) / to.shape[0];
  for (int64_t group = 0; group < groups; ++group) {
    for (int row = 0; row < to.shape[0] / groups; ++row) {
      if (row >= first && matches[row - first] < 0) continue;
      const int source_row = row < first ? row : first + matches[row - first];
      std::copy_n(&from.values[(group * from.shape[0] / groups + source_row) * row_size], row_size,
                  &to.values[(group * to.shape[0] / groups + row) * row_size]);
    }
  }
}

// Whether `parameter` is a filter on the image, and `from` differs from it only in the number of channels.
bool takes_other_images(const Graph& graph, const Parameter& parameter, const HostTensor& from) {
  if (parameter.role != ParameterRole::conv_weight || parameter.groups > 1 || from.shape.size() != 4) return false;
  std::vector<int64_t> shape = graph.shape_of(parameter);
  shape[1] = from.shape[1];
  return graph.nodes[parameter.node].inputs[0] == Graph::kImage && from.shape == shape && shape[1] > 0;
}

// Fewer channels sum the filters, and more share them in turn. Each filter's sum over the channels is kept, and with it
// the statistics that the next batch norm has learned.
void adapt_first_layer(const HostTensor& from, HostTensor& to) {
  const int64_t theirs = from.shape[1];
  const int64_t ours = to.shape[1];
  const int64_t taps = to.shape[2] * to.shape[3];
  std::ranges::fill(to.values, 0);
  for (int64_t filter = 0; filter < to.shape[0]; ++filter) {
    for (int64_t channel = 0; channel < std::max(theirs, ours); ++channel) {
      const int64_t source = channel % theirs;
      const auto sharers = static_cast<float>(ours > theirs ? ceil_div(ours - source, theirs) : 1);
      for (int64_t tap = 0; tap < taps; ++tap)
        to.values[(filter * ours + channel % ours) * taps + tap] +=
            from.values[(filter * theirs + source) * taps + tap] / sharers;
    }
  }
}

}  // namespace

NamedTensors fresh_tensors(const Graph& graph, uint64_t seed) {
  NamedTensors tensors;
  for (const Parameter& parameter : graph.parameters) tensors[parameter.name] = fresh_tensor(graph, parameter, seed);
  for (const HeadTensor& tensor : graph.head.tensors) tensors[tensor.name] = tensor.initial;
  graph.head.type->initialize(graph, tensors);
  return tensors;
}

Transfer transfer(const Weights& source, const Graph& graph, std::span<const std::string> names,
                  NamedTensors& tensors) {
  Transfer result;
  for (const Parameter& parameter : graph.parameters) {
    HostTensor& to = tensors.at(parameter.name);
    const auto found = source.tensors.find(parameter.name);
    const bool in_head = std::ranges::count(graph.head.class_logits, parameter.node) > 0;
    const int64_t classes =
        in_head && found != source.tensors.end() ? classes_in(found->second, to, graph.head, source) : 0;
    if (classes > 0) {
      const std::vector<int> matches = match_classes(names, source, classes);
      copy_head_rows(found->second, to, graph.head, matches);
      result.new_classes.clear();
      for (size_t i = 0; i < names.size(); ++i) {
        if (matches[i] < 0) result.new_classes.push_back(names[i]);
      }
      if (result.new_classes.empty()) {
        ++result.whole;
      } else {
        result.partial.push_back(parameter.name);
      }
    } else if (!in_head && found != source.tensors.end() && found->second.shape == to.shape) {
      to = found->second;
      ++result.whole;
    } else if (found != source.tensors.end() && takes_other_images(graph, parameter, found->second)) {
      adapt_first_layer(found->second, to);
      result.adapted_from = static_cast<int>(found->second.shape[1]);
    } else {
      result.left.push_back(parameter.name);
    }
  }
  return result;
}

}  // namespace yolamp::models
