#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "data/readers/formats/task_labels.h"

namespace yolamp::data {

// What a data YAML or an NDJSON header says of the keypoints. It is checked once their number is known.
struct StatedKeypoints {
  // Takes from `other` what this leaves out.
  void complete_with(const StatedKeypoints& other) {
    if (shape.count == 0) std::tie(shape, shape_place) = std::tie(other.shape, other.shape_place);
    if (flip_index.empty()) std::tie(flip_index, flip_place) = std::tie(other.flip_index, other.flip_place);
  }

  KeypointShape shape;
  std::vector<int> flip_index;
  std::vector<float> sigmas;
  KeypointOrder names;
  // "file:line" of each key that is there, for messages.
  std::string shape_place, flip_place, sigmas_place, names_place;
};

}  // namespace yolamp::data
