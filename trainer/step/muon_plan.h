#pragma once

#include <cstdint>
#include <vector>

#include "kernels/ops.h"
#include "models/plan/parameters.h"

namespace yolamp::step {

// What op::Update needs to know of a model for MuSGD. For the other optimizers it is empty.
struct MuonPlan {
  std::vector<op::WeightMatrices> matrices;  // of every convolution and Linear layer that is trained
  std::vector<uint8_t> boosted;              // the class branches of an anchor-free head, and any semantic one
  int64_t workspace_floats = 0;

  size_t device_bytes() const { return boosted.size() + workspace_floats * sizeof(float); }
};

MuonPlan plan_muon(const models::ParameterLayout& layout, kernels::OptimizerKind optimizer);

}  // namespace yolamp::step
