#pragma once

#include "kernels/math/flow.h"
#include "models/graph/builder.h"
#include "models/plan/execute.h"

// The parameters of the flow that YOLO26's keypoint loss learns (kernels/math/flow.h).
namespace yolamp::models {

// Adds a node for the flow, which it returns, and one for each of its Linear layers. They have no steps of their own,
// and nothing reads `x`. The first lists the parameters of all, so a loss that runs the flow is a step of that node.
int add_flow_model(const Scope& scope, Value x);

// For such a step.
kernels::Flow flow_of(const StepCall& call);

}  // namespace yolamp::models
