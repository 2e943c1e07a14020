#pragma once

#include <string>
#include <vector>

#include "common/task.h"

namespace yolamp::data {

// What a data set says of its keypoints. Each list has an entry for every keypoint, or is empty.
struct KeypointSchema {
  KeypointShape shape;
  std::vector<int> flip_index;  // `flip_idx`: in a mirror image, keypoint i takes the place of keypoint flip_index[i]
  std::vector<float> sigmas;    // `kpt_oks_sigmas`
  std::vector<std::string> names;

  // How far a keypoint may be off, as a share of its object's size. This is the sigma of COCO's object keypoint
  // similarity (OKS). Unless the data set gives its own, people have COCO's, and other objects 1 / their count.
  float sigma(int keypoint) const;
  bool is_coco_person() const { return shape == KeypointShape{17, 3}; }
};

// Throws a data error about `place` if the model has keypoints, and the data's are others.
void require_model_keypoints(KeypointShape data, KeypointShape model, std::string_view place);

}  // namespace yolamp::data
