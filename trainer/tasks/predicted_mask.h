#pragma once

#include "trainer/tasks/task.h"

namespace yolamp::tasks {

// The mask of a candidate whose box in the image is `box`: the pixels of that box at whose centres the weighted sum of
// the prototypes, interpolated bilinearly, is above 0.
RunLengthMask predicted_mask(const kernels::BoxCandidate& candidate, const Box& box, const ImageOutputs& outputs,
                             const PlacedImage& image);

}  // namespace yolamp::tasks
