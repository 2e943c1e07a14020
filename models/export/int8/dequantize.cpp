#include "models/export/int8/dequantize.h"

#include <cmath>

#include "common/error.h"
#include "models/export/check/onnx_index.h"

namespace yolamp::models {
namespace {

HostTensor dequantized_constant(const OnnxIndex& file, const OnnxNode& node) {
  const OnnxConstant& levels = file.model().constants.at(node.inputs[0]);
  const std::vector<float>& scales = file.constant(node, 1, OnnxType::f32).values;
  const std::vector<float>& zeros = file.constant(node, 2, levels.type).values;
  expect(node.attributes == OnnxAttributes{{"axis", 0}} && std::ssize(scales) == levels.tensor.shape.at(0) &&
             zeros == std::vector<float>(scales.size()),
         node, "have a scale for each filter, and no offset");
  HostTensor tensor = levels.tensor;
  const size_t size = tensor.values.size() / scales.size();
  for (size_t i = 0; i < tensor.values.size(); ++i) tensor.values[i] *= scales[i / size];
  return tensor;
}

Quantizer quantizer_of(const OnnxIndex& file, const OnnxNode& node) {
  return {file.constant(node, 1, OnnxType::f32).values.at(0), file.constant(node, 2, OnnxType::u8).values.at(0)};
}

// Whether each weight is within its filter's step.
bool is_rounded(const HostTensor& actual, const HostTensor& expected, const std::vector<float>& steps) {
  if (actual.shape != expected.shape) return false;
  const size_t size = actual.values.size() / steps.size();
  for (size_t i = 0; i < actual.values.size(); ++i) {
    if (!(std::abs(actual.values[i] - expected.values[i]) <= steps[i / size])) return false;
  }
  return true;
}

}  // namespace

Dequantized dequantized(const OnnxModel& file) {
  const OnnxIndex index(file);
  Dequantized result{{file.opset, file.input, file.outputs}};
  for (const OnnxNode& node : file.nodes) {
    if (node.op == "QuantizeLinear" || node.op == "DequantizeLinear") continue;
    OnnxNode& plain = result.model.nodes.emplace_back(node);
    for (std::string& input : plain.inputs) {
      const OnnxNode* maker = index.maker(input);
      if (file.constants.contains(input)) result.model.constants[input] = file.constants.at(input);
      if (maker == nullptr || maker->op != "DequantizeLinear") continue;
      if (file.constants.contains(maker->inputs[0])) {
        result.model.constants[input].tensor = dequantized_constant(index, *maker);
        continue;
      }
      const OnnxNode& first = index.made_by(*maker, 0, "QuantizeLinear");
      const Quantizer quantizer = quantizer_of(index, first);
      expect(quantizer == quantizer_of(index, *maker), *maker, "undo its QuantizeLinear");
      input = first.inputs[0];
      if (const OnnxNode* source = index.maker(input);
          source != nullptr && source->op == "Conv" && index.readers(input).size() == 1) {
        result.quantizers[source->name].output = quantizer;
      } else {
        expect(node.op == "Conv", first, "lie before or after a convolution");
        result.quantizers[node.name].input = quantizer;
      }
    }
  }
  return result;
}

void require_quantized_copy(const OnnxModel& file, const OnnxModel& model) {
  const OnnxModel plain = dequantized(file).model;
  require(plain.nodes == model.nodes && file.metadata == model.metadata, "an int8 file has the model's nodes");
  const OnnxIndex index(file);
  for (const OnnxNode& node : model.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::string& name = node.inputs[i];
      // A bias also makes up for the rounding of the weights, so only the file's mAP can judge it.
      if (!model.constants.contains(name) || (node.op == "Conv" && i == 2)) continue;
      const HostTensor& expected = model.constants.at(name).tensor;
      const HostTensor& actual = plain.constants.at(name).tensor;
      const OnnxNode* integers = index.maker(name);
      expect(integers == nullptr ? actual == expected
                                 : is_rounded(actual, expected, index.constant(*integers, 1, OnnxType::f32).values),
             node, "keep its constant " + name);
    }
  }
}

}  // namespace yolamp::models
