#pragma once

#include <vector>

#include "tests/kernels/ops/harness/op_test.h"
#include "tests/kernels/ops/reference/anchor_loss.h"

namespace yolamp::testing {

using namespace kernels;

struct HeadOptions {
  std::vector<int> targets = {5, 3};  // how many each image has
  int classes = 3;
  int levels = 3;
  int anchors = 3;
  int height = 12;  // of the first level; each further one has half
  int width = 20;
};

// For the ops of the anchor-based head.
class HeadTest : public OpTest {
 protected:
  struct DeviceHead {
    op::AnchorHead head;
    std::vector<GuardedTensor> logits, gradients;
    std::vector<Buffer<AnchorSize>> anchors;
  };

  // Random logits, with NaN in the padding channels, and random targets.
  LossProblem draw_problem(const HeadOptions& options = {});
  DeviceHead upload(const LossProblem& problem, bool with_gradients) const;
};

inline Floats last_terms(const LossRecord& record, int count = kDetectionTerms) {
  return {record.last, record.last + count};
}

}  // namespace yolamp::testing
