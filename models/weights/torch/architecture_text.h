#pragma once

#include <string>

#include "models/weights/torch/pickle.h"

namespace yolamp {

// The dict that a checkpoint's model was built from, as a model YAML with one layer to a line.
// One that is cyclic or absurdly large is a data error that starts with `file`.
std::string architecture_text(const pickle::Value& dict, std::string_view file);

}  // namespace yolamp
