#pragma once

#include "models/export/onnx/graph.h"

// Each gives (batch, max_detections, detection_width()), most confident first: a candidate's box, its score, its class
// and its extras.
namespace yolamp::models {

std::string write_nms(OnnxGraph& out, const OnnxCandidates& candidates);
std::string write_rotated_nms(OnnxGraph& out, const OnnxCandidates& candidates);
std::string write_most_confident(OnnxGraph& out, const OnnxCandidates& candidates);

}  // namespace yolamp::models
