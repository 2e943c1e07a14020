// Stands in for a profiler, through the hook that NVTX has for one that is linked in.

#if __has_include(<nvtx3/nvToolsExt.h>)
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <algorithm>

#include "kernels/device.h"
#include "models/initialize.h"
#include "tests/sim/simulation.h"
#include "tests/support/support.h"
#include "trainer/amp/step_rig.h"
#include "trainer/amp/trust.h"
#include "trainer/learner.h"
#include "trainer/synthetic_batch.h"

namespace {

struct Ranges {
  std::vector<std::string> names;
  int depth = 0;
};

Ranges& ranges() {
  static Ranges seen;
  return seen;
}

int push(const char* name) {
  ranges().names.emplace_back(name);
  return ranges().depth++;
}

int pop() { return --ranges().depth; }

int attach(NvtxGetExportTableFunc_t get_table) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}

}  // namespace

extern "C" {
NvtxInitializeInjectionNvtxFunc_t InitializeInjectionNvtx2_fnptr = attach;  // NOLINT(readability-identifier-naming)
}

namespace yolamp::testing {
namespace {

TEST(Profiler, SeesARangeForEachLayerBothWaysAndForTheUpdate) {
  const sim::Simulation simulation("{driver: 13, gpus: [{name: A, sm: 80, memory_gib: 4}]}", {.survey = true});
  const auto backend = open_backend({"0"});
  const Graph graph = trust_graph();
  const ParameterLayout layout(graph, backend->image_channels());
  Learner learner(*backend, layout, LearnerState::starting_from(fresh_tensors(graph, 0)), {.loss = kGenericLoss});
  ranges() = {};
  learner.accumulate(input_of(synthetic_batch(kTrustImages, graph.head.classes)));
  learner.update({});
  for (const Node& node : graph.nodes) {
    if (node.kind != NodeKind::convolution) continue;
    EXPECT_GE(std::ranges::count(ranges().names, node.name), node.bias >= 0 ? 1 : 2) << node.name;
  }
  ASSERT_FALSE(ranges().names.empty());
  EXPECT_EQ(ranges().names.back(), "update");
  EXPECT_EQ(ranges().depth, 0);
}

}  // namespace
}  // namespace yolamp::testing
#endif
