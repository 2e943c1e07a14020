#pragma once

#include "models/export/check/compare.h"
#include "models/export/int8/calibration.h"

// Each export writes beside `path`, reads that file back and runs it, and only then gives it its name. So one that
// fails leaves no file, and an earlier export as it was.
namespace yolamp::models {

// `model` is what onnx_detector() made of the other arguments.
ExportError export_onnx(Backend& backend, const Graph& graph, const NamedTensors& tensors, const OnnxModel& model,
                        const OnnxOptions& options, const std::filesystem::path& path);

// Writes `model` quantized. The error is that of `model`, which the file equals but for its rounding to int8.
ExportError export_int8_onnx(Backend& backend, const Graph& graph, const NamedTensors& tensors, const OnnxModel& model,
                             const OnnxOptions& options, const Calibration& calibration,
                             const std::filesystem::path& path);

// A weights file with exactly the entries of PyTorch's state dict.
ExportError export_safetensors(Backend& backend, const Graph& graph, const Weights& weights, bool half,
                               const Shape& images, const std::filesystem::path& path);

// A .pt file for Ultralytics or YOLOv5. It does not replace a checkpoint that another program saved.
ExportError export_torch(Backend& backend, const Graph& graph, const Weights& weights, bool half, const Shape& images,
                         const std::string& data, const std::filesystem::path& path);

}  // namespace yolamp::models
