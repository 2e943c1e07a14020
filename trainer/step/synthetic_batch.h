#pragma once

#include "common/task.h"
#include "data/batch.h"

namespace yolamp::step {

// Seeded noise with four objects an image, for checks and benchmarks that have no data set.
data::Batch synthetic_batch(const Shape& shape, int classes, const TaskSpec& task = {});

// The targets of synthetic_batch(), without the pixels.
data::Batch synthetic_targets(const Shape& shape, int classes, const TaskSpec& task = {});

}  // namespace yolamp::step
