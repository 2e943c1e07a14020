#pragma once

#include "models/export/onnx/model.h"
#include "models/weights/model.h"

namespace yolamp::models {

// The network of an int8 file, as a model that predicts on the CPU in fp32, at any image size. It has the file's
// weights, and rounds wherever the file does. Only its decoding is taken from `original`, which the file was made of.
Model simulated_int8(const OnnxModel& file, const Model& original);

}  // namespace yolamp::models
