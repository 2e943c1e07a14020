#pragma once

#include "data/batch.h"

namespace yolamp {

// Seeded noise with four boxes an image, for checks and benchmarks that have no data set.
Batch synthetic_batch(const Shape& shape, int classes);

// The same without the pixels.
Batch synthetic_targets(const Shape& shape, int classes);

}  // namespace yolamp
