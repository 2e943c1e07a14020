#pragma once

#include "models/heads/head.h"

// The anchor-free head's decoding as ONNX nodes. HeadType describes both functions.
namespace yolamp::models {

std::string write_anchor_free_predictions(OnnxGraph& out);
OnnxCandidates write_anchor_free_candidates(OnnxGraph& out);

}  // namespace yolamp::models
