#pragma once

#include "kernels/backend.h"

namespace yolamp::testing {

// Runs the step of shared/reference/yolov5n/step.safetensors on `backend` in strict fp32, and expects every tensor.
void expect_reference_step(Backend& backend);

}  // namespace yolamp::testing
