#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/task.h"
#include "data/geometry.h"

namespace yolamp::data {

// The `segmentation` and `keypoints` of one annotation of a COCO JSON, as they are written. What is no number is NaN.
struct CocoShapes {
  // Adds them to `geometry`, and returns what is wrong with them. Detection needs none, and so takes what it can.
  std::string add_to(Geometry& geometry, TaskKind task) const;

  std::vector<std::vector<double>> polygons;
  std::vector<double> keypoints;
  bool has_rle = false;
  std::vector<double> rle_size, rle_counts;
  std::optional<std::string> compressed_counts;
};

}  // namespace yolamp::data
