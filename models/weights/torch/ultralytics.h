#pragma once

#include "models/weights/torch/pickle.h"
#include "models/weights/weights_file.h"

namespace yolamp::models {

// Whether the ultralytics package saved this model, with the YAML that it was built from.
bool is_ultralytics(const pickle::Object& model);

// The same YAML has meant different networks in different releases, and it is the pickled modules that Ultralytics
// runs. So this writes the architecture from both, and refuses a model that its graph would not compute.
// `weights` has the model's tensors; reading them has shown that its tree of modules is finite.
void describe_ultralytics(const pickle::Object& checkpoint, const pickle::Object& model, const std::string& file,
                          Weights& weights);

}  // namespace yolamp::models
