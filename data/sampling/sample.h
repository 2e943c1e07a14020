#pragma once

#include <vector>

#include "data/batch.h"
#include "data/sampling/schedule.h"
#include "kernels/math/recipe.h"

namespace yolamp {

struct Sample {
  Recipe recipe;  // its tiles name their images, and have no pixels yet
  std::vector<Target> targets;
  Placement placement;
};

// Decides all about one slot of a batch without touching a pixel.
Sample draw_sample(const Split& split, const LoaderOptions& options, const Schedule& schedule, const BatchPlan& batch,
                   int slot);

}  // namespace yolamp
