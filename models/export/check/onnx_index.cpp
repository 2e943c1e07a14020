#include "models/export/check/onnx_index.h"

#include "common/error.h"

namespace yolamp::models {

void expect(bool condition, const OnnxNode& node, std::string_view expectation) {
  if (!condition)
    fail(ErrorKind::internal, "the exported file does not read back: its node {} should {}.", node.name, expectation);
}

OnnxIndex::OnnxIndex(const OnnxModel& model) : model_(model) {
  const auto exists = [&](const std::string& value) {
    return value == model.input.name || model.constants.contains(value) || makers_.contains(value);
  };
  for (const OnnxNode& node : model.nodes) {
    expect(!node.inputs.empty() && !node.outputs.empty(), node, "have inputs and outputs");
    for (const std::string& input : node.inputs) {
      expect(exists(input), node, "come after " + input);
      readers_[input].push_back(&node);
    }
    for (const std::string& output : node.outputs) {
      expect(!exists(output), node, "be alone in making " + output);
      makers_[output] = &node;
    }
  }
  for (const OnnxPort& output : model.outputs)
    require(makers_.contains(output.name), "an exported file makes its outputs");
}

const OnnxNode* OnnxIndex::maker(const std::string& value) const {
  const auto found = makers_.find(value);
  return found != makers_.end() ? found->second : nullptr;
}

std::vector<const OnnxNode*> OnnxIndex::readers(const std::string& value) const {
  const auto found = readers_.find(value);
  return found != readers_.end() ? found->second : std::vector<const OnnxNode*>();
}

const OnnxNode& OnnxIndex::made_by(const OnnxNode& node, size_t input, std::string_view op,
                                   const OnnxAttributes& attributes) const {
  const OnnxNode* found = input < node.inputs.size() ? maker(node.inputs[input]) : nullptr;
  expect(found != nullptr && found->op == op, node, fmt::format("take its input {} from a {}", input, op));
  expect(found->attributes == attributes, *found, "have other attributes");
  return *found;
}

const HostTensor& OnnxIndex::constant(const OnnxNode& node, size_t input, OnnxType type) const {
  const auto found = input < node.inputs.size() ? model_.constants.find(node.inputs[input]) : model_.constants.end();
  expect(found != model_.constants.end() && found->second.type == type, node,
         fmt::format("have a constant of type {} as its input {}", static_cast<int>(type), input));
  return found->second.tensor;
}

Integers OnnxIndex::integers(const OnnxNode& node, size_t input) const {
  const std::vector<float>& values = constant(node, input, OnnxType::i64).values;
  return {values.begin(), values.end()};
}

OnnxIndex::Range OnnxIndex::range_of(const OnnxNode& slice) const {
  const auto single = [&](size_t input) {
    const Integers values = integers(slice, input);
    expect(slice.inputs.size() == 4 && values.size() == 1 && values[0] >= 0, slice, "take one range of one axis");
    return values[0];
  };
  const Range range{single(3), single(1), single(2)};
  expect(range.begin < range.end, slice, "take something");
  return range;
}

}  // namespace yolamp::models
