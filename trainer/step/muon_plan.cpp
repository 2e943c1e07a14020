#include "trainer/step/muon_plan.h"

#include <algorithm>
#include <cmath>

#include "kernels/muon.h"
#include "models/heads/anchor_free.h"
#include "models/heads/segment.h"

namespace yolamp::step {
namespace {

// Matrices of one shape share their launches, until a batch is large enough to fill a GPU.
constexpr int64_t kFullBatchFloats = 1 << 22;

// Ultralytics lengthens the step of a weight whose last two axes are taller than wide, which a kernel never is.
float muon_gain(const std::vector<int64_t>& shape) {
  return std::sqrt(std::max(1.F, static_cast<float>(shape[shape.size() - 2]) / static_cast<float>(shape.back())));
}

void add_matrix(std::vector<op::WeightMatrices>& batches, int rows, int columns, float gain, int64_t offset) {
  const auto open = std::ranges::find_if(batches, [&](const op::WeightMatrices& batch) {
    return batch.rows == rows && batch.columns == columns && batch.gain == gain &&
           batch.count < op::WeightMatrices::kMaxCount && kernels::MuonWorkspace::floats_for(batch) < kFullBatchFloats;
  });
  op::WeightMatrices& batch =
      open != batches.end() ? *open
                            : batches.emplace_back(op::WeightMatrices{.rows = rows, .columns = columns, .gain = gain});
  batch.offsets[batch.count++] = offset;
}

}  // namespace

MuonPlan plan_muon(const models::ParameterLayout& layout, kernels::OptimizerKind optimizer) {
  if (optimizer != kernels::OptimizerKind::musgd) return {};
  const models::Graph& graph = layout.graph();
  MuonPlan plan{.boosted = std::vector<uint8_t>(layout.group_ends().back() / kernels::kValuesPerBoostFlag)};
  for (int i = 0; i < std::ssize(graph.parameters); ++i) {
    const models::Parameter& parameter = graph.parameters[i];
    if (parameter.is_statistic() || layout.is_frozen(parameter.node)) continue;
    if (models::is_in_class_branch(graph.head, parameter.name) ||
        models::is_in_semantic_branch(graph.head, parameter.name)) {
      std::fill_n(plan.boosted.begin() + layout.offset(i) / kernels::kValuesPerBoostFlag,
                  layout.padded_size(i) / kernels::kValuesPerBoostFlag, 1);
    }
    if (parameter.role != models::ParameterRole::conv_weight) continue;
    const int rows = graph.nodes[parameter.node].channels.padded_count();
    add_matrix(plan.matrices, rows, static_cast<int>(layout.padded_size(i) / rows),
               muon_gain(graph.shape_of(parameter)), layout.offset(i));
  }
  for (const op::WeightMatrices& batch : plan.matrices)
    plan.workspace_floats = std::max(plan.workspace_floats, kernels::MuonWorkspace::floats_for(batch));
  return plan;
}

}  // namespace yolamp::step
