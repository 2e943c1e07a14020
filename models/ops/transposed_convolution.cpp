// A 2x2 transposed convolution with a stride of 2 and a bias, which doubles the height and the width.
//
// It is the input gradient of a convolution from its output to its input, so it runs that convolution's passes with
// the two sides swapped. PyTorch stores its weights as that convolution's too. It keeps the number of channels, so the
// weights have the usual shape, and the files, the initialisation and the optimizers need not tell the two apart.
#include <algorithm>
#include <utility>

#include "kernels/bias.h"
#include "models/export/check/reader.h"
#include "models/export/onnx/graph.h"
#include "models/ops/convolution.h"
#include "models/plan/execute.h"
#include "models/plan/scheduler.h"

namespace yolamp::models {
namespace {

constexpr kernels::ConvGeometry kDoubling{.kernel = 2, .stride = 2};

void run_pass(const StepCall& call, const Tensor& large, void* weights, const Tensor& small) {
  call.backend.convolution(*call.step.convolution).run({large.data, weights, small.data, nullptr, call.workspace});
}

// Reads the input, and writes the output.
void run_transposed_forward(const StepCall& call) {
  run_pass(call, call.write(0), call.conv_weights(), call.read(0));
  call.backend.run(op::AddBias{call.write(0), call.value(ParameterRole::bias)});
}

// Reads the output's gradient, and writes the input's.
void run_transposed_input_gradient(const StepCall& call) {
  run_pass(call, call.read(0), call.conv_weights(), call.write(0));
}

// Reads the output's gradient and the input. Its two parts use the workspace in turn.
void run_transposed_weight_gradient(const StepCall& call) {
  run_pass(call, call.read(0), call.gradient(ParameterRole::conv_weight), call.read(1));
  call.backend.run(
      op::BiasGradient{call.read(0), call.gradient(ParameterRole::bias), static_cast<float*>(call.workspace)});
}

size_t transposed_workspace(Backend& backend, const Graph& /*graph*/, const Schedule& /*schedule*/, const Step& step) {
  const size_t for_bias = sizeof(float) * op::BiasGradient::kMaxStrips * step.convolution->input.c;
  return std::max(backend.convolution(*step.convolution).workspace_bytes(), step.is_weight_gradient() ? for_bias : 0);
}

constexpr StepType kTransposedForward{"deconv_forward", run_transposed_forward, transposed_workspace, convolution_cost};
constexpr StepType kTransposedInputGradient{"deconv_dgrad", run_transposed_input_gradient, transposed_workspace,
                                            convolution_cost};
constexpr StepType kTransposedWeightGradient{.name = "deconv_wgrad",
                                             .run = run_transposed_weight_gradient,
                                             .workspace_bytes = transposed_workspace,
                                             .extra_cost = convolution_cost,
                                             .adds_parameter_gradients = true};

kernels::ConvSpec swapped_spec(const Scheduler& plan, int node, kernels::ConvPass pass) {
  return {.pass = pass,
          .dtype = plan.key().precision,
          .input = plan.shape(node),
          .output_channels = plan.shape(node).c,
          .geometry = kDoubling,
          .allow_tf32 = plan.key().uses_tf32()};
}

void transposed_forward(Scheduler& plan, int node) {
  plan.emit(kTransposedForward, node, {plan.input(node)}, {plan.output(node)}).convolution =
      swapped_spec(plan, node, kernels::ConvPass::input_gradient);
}

void transposed_backward(Scheduler& plan, int node) {
  const int source = plan.node(node).inputs[0];
  View grad_output = plan.gradient(node);
  if (!plan.is_packed(grad_output)) {
    const View packed = plan.new_gradient(node);
    plan.emit_add(node, std::exchange(grad_output, packed), {}, packed);
  }
  if (!plan.layout().is_frozen(node)) {
    plan.recompute(source);
    plan.emit(kTransposedWeightGradient, node, {grad_output, plan.input(node)}, {}).convolution =
        swapped_spec(plan, node, kernels::ConvPass::weight_gradient);
  }
  if (!plan.value(source).wants_gradient) return;
  plan.emit(kTransposedInputGradient, node, {grad_output}, {plan.new_gradient(source)}).convolution =
      swapped_spec(plan, node, kernels::ConvPass::forward);
}

std::string write_transposed(OnnxGraph& out, int node) {
  const std::string& name = out.graph().nodes[node].name;
  const OnnxType type = out.options().type();
  return out.op("ConvTranspose",
                {out.input(node), out.constant(out.tensor(node, ParameterRole::conv_weight), type, name + ".weight"),
                 out.constant(out.tensor(node, ParameterRole::bias), type, name + ".bias")},
                conv_attributes(kDoubling));
}

std::optional<Value> read_transposed(OnnxReader& reader, const OnnxNode& last) {
  if (last.op != "ConvTranspose") return std::nullopt;
  expect(last.attributes == conv_attributes(kDoubling), last, "double the height and the width");
  const Value y = transposed_convolution(reader.scope(last), reader.input(last));
  reader.set(last, y.node, ParameterRole::conv_weight, reader.file().constant(last, 1, reader.type()));
  reader.set(last, y.node, ParameterRole::bias, reader.file().constant(last, 2, reader.type()));
  return y;
}

// Without padding, the batch norm would cancel the bias, and leave it a gradient that is all rounding.
Value transposed_case(const Scope& scope, Value x) {
  return conv_bn_act(scope / "down", transposed_convolution(scope / "up", x),
                     {.channels = scope.channels(x), .kernel = 3, .stride = 2});
}

}  // namespace

Value transposed_convolution(const Scope& scope, Value x) {
  Node node = node_after(scope, transposed_convolution_op, x);
  node.attributes = kDoubling;
  node.stride /= kDoubling.stride;
  add_parameter(scope, node, "weight", ParameterRole::conv_weight).kernel = kDoubling.kernel;
  add_parameter(scope, node, "bias", ParameterRole::bias);
  return add_node(scope, std::move(node));
}

constexpr OpType transposed_convolution_op{
    .output_size = [](const Node& /*node*/, int input) { return input * kDoubling.stride; },
    .prepare =
        [](Scheduler& plan, int node) {
          plan.value(node).must_be_packed = plan.value(plan.node(node).inputs[0]).must_be_packed = true;
        },
    .forward = transposed_forward,
    .backward = transposed_backward,
    .write_onnx = write_transposed,
    .read_onnx = read_transposed,
    .check_case = transposed_case,
    .checked_only_if_used = true,
};

}  // namespace yolamp::models
