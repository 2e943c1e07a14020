#include "models/parameters.h"

#include "models/initialize.h"

namespace yolamp {
namespace {

using Array = ParameterLayout::Array;

// Convolution weights start on 256 bytes in the 16-bit copy too.
constexpr int64_t kWeightAlignment = 128;

int group_of(ParameterRole role) {
  return role == ParameterRole::conv_weight   ? kConvWeights
         : role == ParameterRole::norm_weight ? kNormWeights
                                              : kBiases;
}

}  // namespace

ParameterLayout::ParameterLayout(const Graph& graph, int image_channels, std::set<int> frozen_layers)
    : graph_(graph),
      image_channels_(image_channels),
      frozen_layers_(std::move(frozen_layers)),
      offsets_(graph.parameters.size()) {
  const auto place = [&](int64_t& end, auto belongs) {
    for (int i = 0; i < std::ssize(offsets_); ++i) {
      const Parameter& parameter = graph.parameters[i];
      if (!belongs(parameter)) continue;
      offsets_[i] = parameter.role == ParameterRole::conv_weight ? round_up(end, kWeightAlignment) : end;
      end = offsets_[i] + padded_size(i);
    }
  };
  for (int group = 0; group < kParameterGroups; ++group) {
    place(values_size_,
          [&](const Parameter& p) { return holds(Array::trainable_values, p) && group_of(p.role) == group; });
    group_ends_[group] = values_size_;
  }
  place(values_size_, [&](const Parameter& p) { return !p.is_statistic() && is_frozen(p.node); });
  place(statistics_size_, [](const Parameter& p) { return p.is_statistic(); });
}

int64_t ParameterLayout::padded_size(int parameter) const {
  const int index = graph_.parameters[parameter].node;
  const Node& node = graph_.nodes[index];
  const int64_t outputs = node.channels.padded_count();
  if (graph_.parameters[parameter].role != ParameterRole::conv_weight) return outputs;
  const ConvGeometry geometry = graph_.padded_geometry(index);
  return outputs * geometry.kernel * geometry.kernel *
         (graph_.padded_channels(node.inputs[0], image_channels_) / geometry.groups);
}

int64_t ParameterLayout::size(Array array) const {
  return array == Array::values ? values_size_ : array == Array::statistics ? statistics_size_ : group_ends_.back();
}

bool ParameterLayout::holds(Array array, const Parameter& parameter) const {
  if (parameter.is_statistic()) return array == Array::statistics;
  return array == Array::values || (array == Array::trainable_values && !is_frozen(parameter.node));
}

std::vector<int64_t> ParameterLayout::positions(int parameter) const {
  const Node& node = graph_.nodes[graph_.parameters[parameter].node];
  const bool is_weight = graph_.parameters[parameter].role == ParameterRole::conv_weight;
  std::vector<int> inputs{0};
  if (is_weight) {
    // A grouped convolution has no padding within a group, so the first positions are the right ones.
    inputs = graph_.nodes[node.inputs[0]].channels.positions();
    inputs.resize(inputs.size() / node.geometry.groups);
  }
  const int64_t taps = is_weight ? node.geometry.kernel * node.geometry.kernel : 1;
  const int64_t per_output = padded_size(parameter) / node.channels.padded_count();
  const int64_t per_tap = per_output / taps;
  std::vector<int64_t> result;
  result.reserve(padded_size(parameter));
  for (const int output : node.channels.positions()) {
    for (const int input : inputs) {
      for (int64_t tap = 0; tap < taps; ++tap)
        result.push_back(offsets_[parameter] + output * per_output + tap * per_tap + input);
    }
  }
  return result;
}

std::vector<float> ParameterLayout::pack(const NamedTensors& tensors, Array array) const {
  std::vector<float> packed(size(array));
  for (int i = 0; i < std::ssize(offsets_); ++i) {
    const Parameter& parameter = graph_.parameters[i];
    if (!holds(array, parameter)) continue;
    const auto found = tensors.find(parameter.name);
    require(found != tensors.end() && found->second.shape == graph_.shape_of(parameter),
            "each parameter has a tensor of its shape");
    const std::vector<int64_t> where = positions(i);
    for (size_t j = 0; j < where.size(); ++j) packed[where[j]] = found->second.values[j];
  }
  return packed;
}

void ParameterLayout::unpack(std::span<const float> packed, Array array, NamedTensors& tensors) const {
  for (int i = 0; i < std::ssize(offsets_); ++i) {
    const Parameter& parameter = graph_.parameters[i];
    if (!holds(array, parameter)) continue;
    const std::vector<int64_t> where = positions(i);
    HostTensor tensor{graph_.shape_of(parameter), std::vector<float>(where.size())};
    for (size_t j = 0; j < where.size(); ++j) tensor.values[j] = packed[where[j]];
    tensors[parameter.name] = std::move(tensor);
  }
}

Parameters::Parameters(Backend& backend, const ParameterLayout& layout, const NamedTensors& tensors, DType precision)
    : values(Buffer<float>::of(backend, layout.pack(tensors, Array::values))),
      statistics(Buffer<float>::of(backend, layout.pack(tensors, Array::statistics))),
      backend_(&backend),
      layout_(&layout) {
  const DetectHead& head = layout.graph().head;
  if (head.has_anchors()) anchors = Buffer<float>::of(backend, tensors.at(head.anchors_name()).values);
  refresh(precision);
}

NamedTensors Parameters::download() const {
  NamedTensors tensors;
  layout_->unpack(values.download(), Array::values, tensors);
  layout_->unpack(statistics.download(), Array::statistics, tensors);
  const DetectHead& head = layout_->graph().head;
  if (head.has_anchors())
    tensors[head.anchors_name()] = {{std::ssize(head.levels), head.anchors_per_level, 2}, anchors.download()};
  set_bins(head, tensors);
  return tensors;
}

void Parameters::refresh(DType precision) {
  precision_ = precision;
  if (precision == DType::f32) {
    working_copy = {};
    return;
  }
  if (working_copy.size() == 0) working_copy = Buffer<uint16_t>(*backend_, values.size());
  backend_->run(op::Cast{values.data(), working_copy.data(), precision, std::ssize(values)});
}

void* Parameters::conv_weights(int parameter) const {
  if (precision_ == DType::f32) return values.data() + layout_->offset(parameter);
  return working_copy.data() + layout_->offset(parameter);
}

}  // namespace yolamp
