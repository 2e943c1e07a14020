#pragma once

#include <optional>

#include "models/export/int8/quantizer.h"
#include "models/export/onnx/model.h"

namespace yolamp::models {

struct ConvQuantizers {
  std::optional<Quantizer> input, output;
};

// An int8 file, taken apart.
struct Dequantized {
  OnnxModel model;                                   // has no pairs, and its weights are the rounded ones as floats
  std::map<std::string, ConvQuantizers> quantizers;  // what the pairs did, by the name of each Conv
};

// Only for files of quantized(): whatever it cannot read is an internal error.
Dequantized dequantized(const OnnxModel& file);

// Checks that `file` is `model` but for the rounding of its weights, and throws an internal error otherwise.
void require_quantized_copy(const OnnxModel& file, const OnnxModel& model);

}  // namespace yolamp::models
