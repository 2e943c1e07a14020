#pragma once

#include <map>
#include <string>

#include "common/yaml.h"

// Ultralytics' releases differ in whether SPPF's first convolution has an activation, and neither their YAML nor their
// tensors show it. So our model YAML states it under a key of its own.
namespace yolamp::models {

// Its value is true, false, or a list of the layers that have the activation.
constexpr std::string_view kSppfActivationKey = "sppf_activation";

// For each SPPF layer of a model, whether it has the activation.
using SppfActivations = std::map<int, bool>;

// What a model YAML means. Without the key, only an anchor-based model has the activation: stored weights rely on that.
SppfActivations sppf_activations(const Yaml& root);

// What a new model gets from a YAML without the key. An anchor-based one always has the activation, as in YOLOv5.
// Otherwise a layer follows `trained_with`, or else Ultralytics 8.4.190, which leaves the activation out only where a
// row has more than two arguments, as YOLO26's does.
SppfActivations new_sppf_activations(const Yaml& root, const SppfActivations& trained_with = {});

// The value of the key that means `activations`.
std::string sppf_activation_value(const SppfActivations& activations);

}  // namespace yolamp::models
