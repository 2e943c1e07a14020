#include "models/export/check/reader.h"

#include "models/ops/ops.h"
#include "models/plan/scheduler.h"

namespace yolamp::models {
namespace {

// The file decodes its logits by itself, so this head only hands them out.
constexpr HeadType kLogitsHead{.schedule = [](Scheduler& plan) {
  for (const int node : plan.graph().head.outputs) plan.add_output(plan.value(node).home);
}};

}  // namespace

OnnxReader::OnnxReader(const OnnxIndex& file, std::span<const std::string> results)
    : file_(file),
      row_(Yaml::parse("[]", "the exported file", ErrorKind::internal)),
      graph_(empty_graph("the exported file",
                         {.channels = static_cast<int>(std::get<int64_t>(file.model().input.shape.at(1)))})),
      values_{{file.model().input.name, {Graph::kImage}}} {
  graph_.head.type = &kLogitsHead;
  std::set<std::string> seen;
  for (const std::string& value : results) find_logits(value, seen);
  require(!outputs_.empty(), "an exported file's output comes from convolutions");
  if (file.model().outputs.size() > 1) graph_.head.prototypes = add_output(file.model().outputs[1].name);
}

int OnnxReader::add_output(const std::string& name) {
  const int node = value_of(name).node;
  outputs_[node] = name;
  return graph_.head.outputs.emplace_back(node);
}

void OnnxReader::find_logits(const std::string& value, std::set<std::string>& seen) {
  const OnnxNode* node = file_.maker(value);
  if (node == nullptr || !seen.insert(value).second) return;
  if (node->op == "Conv") {
    add_output(value);
  } else {
    for (const std::string& source : node->inputs) find_logits(source, seen);
  }
}

Value OnnxReader::value_of(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  const OnnxNode* node = file_.maker(name);
  require(node != nullptr, "in an exported network, no constant stands for a feature map");
  std::optional<Value> value;
  for (const OpType* type : kOpTypes) {
    if (!value && type->read_onnx != nullptr) value = type->read_onnx(*this, *node);
  }
  expect(value.has_value(), *node, "be the last of one of our ops");
  return values_[name] = *value;
}

void OnnxReader::set(const OnnxNode& source, int node, ParameterRole role, HostTensor tensor) {
  const Parameter& parameter = graph_.parameters.at(graph_.parameter_of(node, role));
  expect(tensor.shape == graph_.shape_of(parameter), source, "have weights that fit its channels");
  tensors_[parameter.name] = std::move(tensor);
}

int first_of(const OnnxNode& node, const std::string& attribute, int least) {
  const auto& values = attribute_of<Integers>(node, attribute);
  expect(!values.empty() && values[0] >= least, node, "have valid " + attribute);
  return static_cast<int>(values[0]);
}

}  // namespace yolamp::models
