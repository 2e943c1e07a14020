#pragma once

#include "trainer/tasks/image_outputs.h"
#include "trainer/tasks/nms.h"

namespace yolamp::tasks {

// The oriented box of a candidate, in the batch's pixels.
RotatedBox rotated_box_of(const kernels::BoxCandidate& candidate, const ImageOutputs& outputs);

// The candidates that are kept, most confident first. This is Ultralytics' rule: overlaps are measured by ProbIoU, and
// any more confident candidate suppresses, even one that is suppressed itself (Fast NMS; Bolya et al., 2019).
std::vector<kernels::BoxCandidate> rotated_nms(std::vector<kernels::BoxCandidate> candidates,
                                               const ImageOutputs& outputs, int classes, const NmsOptions& options);

}  // namespace yolamp::tasks
