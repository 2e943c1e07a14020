#pragma once

#include <vector>

#include "data/batch.h"
#include "data/sampling/epoch_plan.h"
#include "data/sampling/sample_targets.h"
#include "kernels/math/render_spec.h"

namespace yolamp::data {

struct Sample {
  kernels::RenderSpec spec;  // its tiles name their images, and have no pixels yet
  SampleTargets targets;
  Placement placement;
  std::vector<kernels::MaskWord> masks;  // those that `spec` refers to
};

// Makes every random choice for one slot of a batch, and computes its targets. It reads no pixels.
Sample draw_sample(const Split& split, const LoaderOptions& options, const EpochPlan& plan, const BatchPlan& batch,
                   int slot);

}  // namespace yolamp::data
