// The sum of a map and a coarser one that is upsampled to its size. The node's inputs are the upsampling, which comes
// right before it and which nothing else reads, and the fine map.
#include "models/export/check/reader.h"
#include "models/export/onnx/graph.h"
#include "models/ops/ops.h"
#include "models/plan/scheduler.h"

namespace yolamp::models {
namespace {

Value add_to_upsampling(const Scope& scope, Value upsampled, Value fine) {
  require(scope.node(upsampled).channels.runs == scope.node(fine).channels.runs, "a sum's maps have the same channels");
  Node node = node_after(scope, add_upsampled_op, upsampled);
  node.inputs.push_back(fine.node);
  return add_node(scope, std::move(node));
}

// The upsampling's backward step comes next and only reads the gradient, so both inputs can have the same one.
void add_upsampled_backward(Scheduler& plan, int node) {
  for (const int input : plan.node(node).inputs) plan.value(input).gradient.push_back(plan.gradient(node));
}

std::optional<Value> read_add_upsampled(OnnxReader& reader, const OnnxNode& last) {
  const OnnxNode* first = last.op == "Add" ? reader.file().maker(last.inputs.at(0)) : nullptr;
  if (first == nullptr || first->op != "Resize") return std::nullopt;
  expect(reader.file().readers(last.inputs[0]).size() == 1, last, "be the only reader of its Resize");
  const Value fine = reader.input(last, 1);
  return add_to_upsampling(reader.scope(last), reader.input(last), fine);
}

Value add_upsampled_case(const Scope& scope, Value x) {
  return add_upsampled(scope, x, conv_bn_act(scope, x, {.channels = scope.channels(x), .kernel = 3, .stride = 2}), 2);
}

}  // namespace

Value add_upsampled(const Scope& scope, Value fine, Value coarse, int factor) {
  return add_to_upsampling(scope, upsample(scope, coarse, factor), fine);
}

constexpr OpType add_upsampled_op{
    .forward =
        [](Scheduler& plan, int node) {
          plan.emit_add(node, plan.input(node), plan.input(node, 1), plan.output(node, plan.input(node)));
        },
    .backward = add_upsampled_backward,
    .write_onnx =
        [](OnnxGraph& out, int node) {
          return out.op("Add", {out.input(node), out.input(node, 1)});
        },
    .read_onnx = read_add_upsampled,
    .check_case = add_upsampled_case,
    .checked_only_if_used = true,
};

}  // namespace yolamp::models
