#pragma once

#include "common/configs.h"
#include "common/error.h"
#include "models/graph/graph.h"
#include "models/graph/sppf_activation.h"

namespace yolamp::models {

constexpr std::string_view kDefaultArchitecture = "yolov5n";

// Every family at each of its scales.
std::vector<ConfigText> builtin_architectures();

// A model YAML file, or a built-in one, for a new model. The text gains the keys that it needs to mean the same once
// it is stored with weights: the scale, and what new_sppf_activations() gives.
ConfigText find_architecture(const std::string& name, const SppfActivations& trained_with = {});

// The same model for images of `channels`.
ConfigText with_input_channels(ConfigText architecture, int channels);

// The same pose model for other keypoints.
ConfigText with_keypoints(ConfigText architecture, KeypointShape shape);

struct GraphOptions {
  int classes = 0;            // overrides `nc`
  int anchors_per_level = 0;  // overrides `anchors` with guesses, if it differs from their number
  // The YAML came out of a weights file, so its faults are data errors, and keys that other programs added are ignored.
  bool from_weights = false;
};

Graph build_graph(const ConfigText& architecture, const GraphOptions& options = {});

}  // namespace yolamp::models
