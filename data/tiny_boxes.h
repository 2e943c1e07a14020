#pragma once

#include <optional>
#include <string>

#include "common/input_spec.h"
#include "data/dataset.h"

namespace yolamp::data {

// The factor by which an image's boxes are scaled on their way into the network.
double input_scale(const LabelledImage& image, const InputSpec& input);

// Says so if many of the split's boxes are too small to be found at this input, and suggests a --tile that mends it.
// Masks and keypoints cannot be tiled, so for them it suggests a larger --imgsz.
std::optional<std::string> advice_on_tiny_boxes(const Split& split, const InputSpec& input,
                                                TaskKind task = TaskKind::detect);

}  // namespace yolamp::data
