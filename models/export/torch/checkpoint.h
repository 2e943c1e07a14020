#pragma once

#include "models/graph/graph.h"
#include "models/weights/weights_file.h"

namespace yolamp::models {

// Writes the .pt file that a finished run of Ultralytics leaves, or of ultralytics/yolov5 for an anchor-based model.
// Its pickle names their classes and holds none of their code. With `half`, the learned tensors are fp16.
// `graph` is that of `weights`, which have every tensor and their class names. The write is atomic.
// `data` is the data set that Ultralytics validates on if it is given none.
void write_torch_checkpoint(const std::filesystem::path& path, const Graph& graph, const Weights& weights,
                            bool half = false, const std::string& data = {});

// Warns if their trainer, which builds the model again from its YAML, would not get the same model.
void warn_if_rebuilt_differently(const Graph& graph, const Weights& weights);

}  // namespace yolamp::models
