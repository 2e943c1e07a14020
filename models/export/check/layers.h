#pragma once

#include "models/export/check/reader.h"
#include "models/export/check/reference.h"

namespace yolamp::models {

// The node of the original `graph` that has the same value as a layer of its ONNX file.
int original_node(const Graph& graph, const OnnxReader::Layer& layer);

// Compares each layer of a file with the reference's, and describes the first that differs, or returns nothing. Each
// layer is given the reference's inputs, so rounding errors cannot build up and hide a fault, however sensitive the
// model is. `network` is made of `file`.
std::string find_wrong_layer(Reference& reference, const OnnxReader& file, Network& network, const Shape& images);

}  // namespace yolamp::models
