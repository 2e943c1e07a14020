#pragma once

#include <optional>

#include "common/configs.h"
#include "models/graph/graph.h"
#include "models/weights/weights_file.h"

namespace yolamp::models {

// A graph with all of its tensors, on the host.
struct Model {
  Graph graph;
  Weights weights;
  bool anchors_are_guessed = false;
};

// What --weights and --cfg name.
struct ModelSource {
  std::string weights_path;  // may be empty
  Weights weights;
  ConfigText architecture;
  bool own_architecture = false;  // it came with the weights
  Head head;                      // of the architecture, with one class
};

// Either may be empty. The architecture is by default the weights' own, else yolov5n.
ModelSource read_model_source(const std::string& weights, const std::string& cfg);

struct ModelRequest {
  std::vector<std::string> names;  // of the classes; by default as many as the architecture has
  int anchors_per_level = 0;       // if given, anchors are to be found anew
  uint64_t seed = 0;
  int channels = 0;         // of the images; by default the architecture's
  KeypointShape keypoints;  // of a pose model; likewise
};

// Fresh tensors, overwritten by all of the weights that fits. Logs what did not.
Model starting_model(const ModelSource& source, const ModelRequest& request = {});

// The model that `weights` hold, with nothing missing. `source` names them in errors.
Model trained_model(Weights weights, const std::string& source);

// A state dict has no trace of an activation, so a model that Ultralytics builds from YAML would load it without
// complaint and compute something else. This warns if that would happen, and gives the Python that prevents it.
void warn_of_sppf_activation(const Model& model);

// `size` rounded up to what the graph needs, with a warning if that changes it.
int fit_image_size(const Graph& graph, int size);

}  // namespace yolamp::models
