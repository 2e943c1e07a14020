#include <unordered_map>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/dnnl_layouts.h"
#include "kernels/cpu/kernels.h"

namespace yolamp::cpu {
namespace {

// Activations are used where they lie. Weights are small, and pass through oneDNN's own layout in the workspace.
class DnnlConvolution final : public Convolution {
 public:
  DnnlConvolution(const ConvSpec& spec, const dnnl::engine& engine, const dnnl::primitive_desc& description)
      : spec_(spec), roles_(spec.pass), name_(description.impl_info_str()), stream_(engine), primitive_(description) {
    const auto bind = [&](int role) {
      const dnnl::memory::desc layout = description.query_md(dnnl::query::exec_arg_md, role);
      arguments_[role] = dnnl::memory(layout, engine, DNNL_MEMORY_NONE);
      return layout.get_size();
    };
    const size_t input_bytes = bind(roles_.input);
    bind(roles_.output);
    weights_ = layout_.add(bind(roles_.weights));
    scratch_ = layout_.add(bind(DNNL_ARG_SCRATCHPAD));
    if (spec.bias && spec.pass != ConvPass::input_gradient) bias_ = layout_.add(bind(roles_.bias));
    if (spec.accumulate) fresh_gradient_ = layout_.add(input_bytes);

    const bool gradient = spec.pass == ConvPass::weight_gradient;
    const DnnlType type = gradient || spec.dtype == DType::f32 ? DnnlType::f32 : DnnlType::bf16;
    our_weights_ = dnnl::memory(weight_layout(spec, type, false), engine, DNNL_MEMORY_NONE);
    if (gradient) fresh_gradient_ = layout_.add(our_weights_.get_desc().get_size());
    const dnnl::memory& theirs = arguments_[roles_.weights];
    reorder_ = gradient ? dnnl::reorder(theirs, our_weights_) : dnnl::reorder(our_weights_, theirs);
  }

  size_t workspace_bytes() const override { return layout_.bytes(); }
  std::string engine() const override { return "oneDNN " + name_; }

  void run(const ConvOperands& operands) override {
    const bool gradient = spec_.pass == ConvPass::weight_gradient;
    const bool add_input = spec_.accumulate && spec_.pass == ConvPass::input_gradient;
    float* fresh = workspace_part(operands, fresh_gradient_);
    float* fresh_bias = workspace_part(operands, bias_);
    dnnl::memory& their_weights = arguments_[roles_.weights];
    their_weights.set_data_handle(workspace_part(operands, weights_));
    our_weights_.set_data_handle(gradient ? fresh : operands.weights);
    arguments_[roles_.input].set_data_handle(add_input ? fresh : operands.input);
    arguments_[roles_.output].set_data_handle(operands.output);
    arguments_[DNNL_ARG_SCRATCHPAD].set_data_handle(workspace_part(operands, scratch_));
    if (arguments_.contains(roles_.bias))
      arguments_[roles_.bias].set_data_handle(gradient ? fresh_bias : operands.bias);

    if (!gradient) reorder_.execute(stream_, our_weights_, their_weights);
    primitive_.execute(stream_, arguments_);
    if (gradient) reorder_.execute(stream_, their_weights, our_weights_);
    stream_.wait();

    if (gradient) narrow(fresh, DType::f32, operands.weights, spec_.weights().elements(), true);
    if (gradient && spec_.bias) narrow(fresh_bias, DType::f32, operands.bias, spec_.output_channels, true);
    if (add_input) {
      const Tensor sum = Tensor::packed(operands.input, spec_.dtype, spec_.input);
      cpu::run(op::Add{sum, Tensor::packed(fresh, spec_.dtype, spec_.input), sum});
    }
  }

 private:
  ConvSpec spec_;
  DnnlRoles roles_;
  std::string name_;
  dnnl::stream stream_;
  dnnl::primitive primitive_;
  dnnl::reorder reorder_;
  std::unordered_map<int, dnnl::memory> arguments_;
  dnnl::memory our_weights_;
  WorkspaceLayout layout_;
  size_t weights_ = 0, scratch_ = 0, bias_ = 0, fresh_gradient_ = 0;
};

}  // namespace

bool has_bf16_arithmetic() {
  const auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

std::unique_ptr<Convolution> make_dnnl_convolution(const ConvSpec& spec) {
  if (spec.dtype == DType::f16 || (spec.dtype == DType::bf16 && !has_bf16_arithmetic())) return nullptr;
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  const dnnl::primitive_desc description =
      describe_convolution(engine, spec.pass, layouts_of(spec, DnnlTag::nhwc), spec.geometry, attributes);
  if (!description) return nullptr;
  if (spec.dtype != DType::f32 && std::string_view(description.impl_info_str()).starts_with("ref")) return nullptr;
  return std::make_unique<DnnlConvolution>(spec, engine, description);
}

}  // namespace yolamp::cpu
