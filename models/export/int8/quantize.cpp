#include "models/export/int8/quantize.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "models/export/onnx/writer.h"

namespace yolamp::models {
namespace {

// This leaves room in an int32 for the sum of the products.
constexpr float kLargestBias = 0x1p23F;
constexpr float kLeastWeightStep = 1e-12F;
// Of an int8's 127, rounding may take one.
constexpr float kLargestWeight = 126;

// x86 CPUs without VNNI add two products of a uint8 and an int8 in 16 bits. That cannot saturate if no two weights of
// one sign add up to more than 128 levels, of which rounding may take two.
float unsaturating_step(std::span<const float> filter) {
  float lowest = 0;
  float highest = 0;
  float largest_pair = 0;
  for (const float weight : filter) {
    largest_pair = std::max({largest_pair, highest + weight, -lowest - weight});
    lowest = std::min(lowest, weight);
    highest = std::max(highest, weight);
  }
  return largest_pair / kLargestWeight;
}

// Neighbouring pixels are alike, so a kernel's rounding errors should cancel. The weights that are nearest to halfway
// are rounded the other way until they do.
void round_kernel(std::span<const float> weights, float step, std::span<float> levels) {
  const auto error = [&](size_t i) { return levels[i] - weights[i] / step; };
  float sum = 0;
  for (size_t i = 0; i < levels.size(); ++i) {
    levels[i] = std::round(weights[i] / step);
    sum += error(i);
  }
  const float sign = sum < 0 ? -1 : 1;
  for (auto moves = static_cast<int>(std::ceil(sign * sum - 0.5F)); moves > 0; --moves) {
    size_t worst = 0;
    for (size_t i = 1; i < levels.size(); ++i) worst = sign * error(i) > sign * error(worst) ? i : worst;
    levels[worst] -= sign;
  }
}

std::span<const float> filter_of(const HostTensor& weight, size_t filter) {
  const size_t size = weight.values.size() / weight.shape[0];
  return std::span(weight.values).subspan(filter * size, size);
}

// `steps` has a number for each filter.
HostTensor weight_levels(const HostTensor& weight, const HostTensor& steps) {
  HostTensor levels = weight;
  const size_t taps = weight.shape[2] * weight.shape[3];
  const size_t size = weight.values.size() / steps.values.size();
  for (size_t i = 0; i < weight.values.size(); i += taps) {
    round_kernel(std::span(weight.values).subspan(i, taps), steps.values[i / size],
                 std::span(levels.values).subspan(i, taps));
  }
  return levels;
}

// The result takes the name of the float constant that it replaces.
void write_integers(OnnxWriter& out, const std::string& name, HostTensor levels, HostTensor scales, OnnxType type) {
  const HostTensor zeros{scales.shape, std::vector<float>(scales.values.size())};
  out.rename(out.op("DequantizeLinear",
                    {out.constant(std::move(levels), type, name + "_quantized"),
                     out.constant(std::move(scales), OnnxType::f32, name + "_scale"),
                     out.constant(zeros, type, name + "_zero_point")},
                    {{"axis", 0}}),
             name);
}

// A convolution that runs in floats has int8 weights only to keep the file small.
void write_weights_alone(OnnxWriter& out, const std::string& name, const HostTensor& weight) {
  HostTensor steps{{weight.shape[0]}, std::vector(weight.shape[0], kLeastWeightStep)};
  for (size_t filter = 0; filter < steps.values.size(); ++filter) {
    for (const float value : filter_of(weight, filter))
      steps.values[filter] = std::max(steps.values[filter], std::abs(value) / kLargestWeight);
  }
  write_integers(out, name, weight_levels(weight, steps), steps, OnnxType::i8);
}

void write_weights_and_bias(OnnxWriter& out, const OnnxNode& conv, const HostTensor& weight, HostTensor bias,
                            const CalibratedValue& input) {
  const size_t filters = bias.values.size();
  HostTensor steps = bias;
  for (size_t filter = 0; filter < filters; ++filter) {
    const float for_bias = std::abs(bias.values[filter]) / input.quantizer.scale / kLargestBias;
    steps.values[filter] = std::max({unsaturating_step(filter_of(weight, filter)), for_bias, kLeastWeightStep});
  }
  const HostTensor levels = weight_levels(weight, steps);
  write_integers(out, conv.inputs[1], levels, steps, OnnxType::i8);

  // Rounding the weights shifts each output's mean, so the bias is corrected by that shift.
  const size_t group_size = filters / attribute_of<int64_t>(conv, "group");
  const size_t taps = weight.shape[2] * weight.shape[3];
  for (size_t filter = 0; filter < filters; ++filter) {
    const std::span<const float> exact = filter_of(weight, filter);
    const std::span<const float> rounded = filter_of(levels, filter);
    const double* means = &input.means[filter / group_size * weight.shape[1]];
    float& step = steps.values[filter];
    double shift = 0;
    for (size_t i = 0; i < exact.size(); ++i) shift += (rounded[i] * step - exact[i]) * means[i / taps];
    step *= input.quantizer.scale;
    bias.values[filter] = static_cast<float>(std::round((bias.values[filter] - shift) / step));
  }
  write_integers(out, conv.inputs[2], std::move(bias), std::move(steps), OnnxType::i32);
}

std::string write_pair(OnnxWriter& out, const std::string& value, const Quantizer& quantizer) {
  const std::string scale = out.scalar(quantizer.scale);
  const std::string zero_point = out.scalar(quantizer.zero_point, OnnxType::u8);
  return out.op("DequantizeLinear", {out.op("QuantizeLinear", {value, scale, zero_point}), scale, zero_point});
}

}  // namespace

OnnxModel quantized(const OnnxModel& model, const Calibration& calibration) {
  OnnxModel result = model;
  result.nodes.clear();
  OnnxWriter out(result);
  const auto take = [&](const std::string& name) { return std::move(result.constants.extract(name).mapped().tensor); };
  // Every node reads an integer convolution's output through its pair. Any other value has a pair only for the integer
  // convolutions that read it, so that a concatenation or a residual is not rounded twice.
  std::map<std::string, std::string> outputs;
  std::map<std::string, std::string> inputs;
  for (OnnxNode node : model.nodes) {
    const bool on_integers = calibration.convolutions.contains(node.name);
    out.enter(node.name.substr(1));
    if (on_integers) {
      const std::string input = node.inputs[0];
      const CalibratedValue& calibrated = calibration.values.at(input);
      if (!outputs.contains(input)) {
        if (!inputs.contains(input)) inputs[input] = write_pair(out, input, calibrated.quantizer);
        node.inputs[0] = inputs.at(input);
      }
      write_weights_and_bias(out, node, take(node.inputs[1]), take(node.inputs[2]), calibrated);
    } else if (node.op == "Conv") {
      write_weights_alone(out, node.inputs[1], take(node.inputs[1]));
    }
    for (std::string& input : node.inputs) {
      if (outputs.contains(input)) input = outputs.at(input);
    }
    result.nodes.push_back(node);
    const std::string& output = node.outputs[0];
    if (on_integers) outputs[output] = write_pair(out, output, calibration.values.at(output).quantizer);
  }
  return result;
}

}  // namespace yolamp::models
