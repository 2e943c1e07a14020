#pragma once

#include "kernels/convolution.h"
#include "models/export/onnx/model.h"
#include "models/ops/ops.h"
#include "models/plan/schedule.h"

// What the ops that follow a convolution, and fold into it on export, need of it. A convolution's attributes are a
// kernels::ConvGeometry.
namespace yolamp::models {

struct ConvWeights {
  HostTensor weight, bias;
};

// Leaves the activation and the residual in `options` to the caller.
Value convolution(const Scope& scope, Value x, const ConvOptions& options, bool bias);

// StepType::extra_cost for a step that runs a pass of a convolution.
StepCost convolution_cost(const StepCall& call);

OnnxAttributes conv_attributes(const kernels::ConvGeometry& geometry);
// Writes the convolution `node` with these weights in place of its own.
std::string write_convolution(OnnxGraph& out, int node, ConvWeights weights);
// Fills in all of `options` that the attributes of an ONNX Conv tell.
void read_geometry(const OnnxNode& conv, ConvOptions& options);

// The weights of the convolution before the batch norm `node`, with that norm folded in.
ConvWeights fold_norm(const OnnxGraph& out, int node);
std::string write_activation(OnnxGraph& out, const std::string& x, kernels::Activation activation);
// OpType::kernel_settings for a node whose attributes are a kernels::Activation.
std::vector<float> activation_settings(const Node& node);

}  // namespace yolamp::models
