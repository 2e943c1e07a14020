#pragma once

#include "models/export/onnx/detector.h"

namespace yolamp::models {

// The keys that Ultralytics' reader looks for. Lists, dicts and truth values are Python literals.
std::map<std::string, std::string> onnx_metadata(const Graph& graph, const Weights& weights,
                                                 const OnnxOptions& options);

}  // namespace yolamp::models
