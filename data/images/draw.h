#pragma once

#include <span>
#include <string>

#include "data/batch.h"

namespace yolamp {

// The bytes of a JPEG that shows up to 16 images of a batch, each with its named boxes.
std::string batch_picture(const Batch& batch, std::span<const std::string> names);

}  // namespace yolamp
