#pragma once

#include "models/export/check/network.h"
#include "models/export/onnx/detector.h"

// Compares an exported file with the model that it was made from, on generated pictures and before any NMS.
namespace yolamp::models {

// The limit of ExportError::largest() for a model that is not sensitive to rounding.
constexpr double kExportTolerance = 1e-3;
// In fp16, the limit for any model.
constexpr double kHalfExportTolerance = 5e-2;

// The largest differences. Infinite if the file gives a NaN.
struct ExportError {
  double boxes = 0;  // as a share of the picture's longer side
  double scores = 0;
  double limit = 0;  // the most that largest() may be for this model
  // Describes a part of the file that is wrong by more than rounding can explain. The numbers then mean nothing.
  std::string fault;

  double largest() const { return boxes > scores ? boxes : scores; }
};

// Runs the graph that is rebuilt from `file`, in the file's precision, against the unfolded model in fp32. It also
// compares each layer alone, and the decoding alone.
ExportError onnx_error(Backend& backend, const Graph& graph, const NamedTensors& tensors, const OnnxModel& file,
                       const OnnxOptions& options);

// Runs the graph that is built from the architecture in `file`. Both are in fp32. It also compares each tensor, which
// may have been rounded to fp16 if `half` is set.
ExportError weights_error(Backend& backend, const Graph& graph, const NamedTensors& tensors, const Weights& file,
                          bool half, const Shape& images);

}  // namespace yolamp::models
