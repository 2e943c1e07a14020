#pragma once

#include "models/export/int8/calibration.h"

namespace yolamp::models {

// Gives each convolution of an fp32 model int8 weights, with a scale for each output channel. Those that are calibrated
// also get a pair of QuantizeLinear and DequantizeLinear on either side, which a runtime fuses into an integer op.
OnnxModel quantized(const OnnxModel& model, const Calibration& calibration);

}  // namespace yolamp::models
