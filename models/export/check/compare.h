#pragma once

#include "models/export/check/difference.h"
#include "models/export/onnx/detector.h"

// Compares an exported file with the model that it was made from, on generated pictures and before any NMS.
namespace yolamp::models {

// The limit of ExportError::largest() for a model that is not sensitive to rounding.
constexpr double kExportTolerance = 1e-3;
// In fp16, the limit for any model.
constexpr double kHalfExportTolerance = 5e-2;

// Runs the graph that is rebuilt from `file`, in the file's precision, against the unfolded model in fp32. It also
// compares each layer alone, and the decoding alone.
ExportError onnx_error(Backend& backend, const Graph& graph, const NamedTensors& tensors, const OnnxModel& file,
                       const OnnxOptions& options);

// Runs the graph that is built from the architecture in `file`. Both are in fp32. It also compares each tensor, which
// may have been rounded to fp16 if `half` is set.
ExportError weights_error(Backend& backend, const Graph& graph, const NamedTensors& tensors, const Weights& file,
                          bool half, const Shape& images);

}  // namespace yolamp::models
