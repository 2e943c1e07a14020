#pragma once

#include <span>

#include "data/dataset.h"
#include "trainer/tasks/task.h"

namespace yolamp::evaluation {

// Detections as the JSON list that pycocotools' loadRes() takes, under the data set's own ids.
class CocoResults {
 public:
  // `category_ids` is the data set's. Outside a COCO JSON, an image's id is its stem, and a class's its index.
  CocoResults(const tasks::Task& task, const data::Split& split, std::vector<std::string> category_ids);

  // Replaces the image's earlier detections, if a validation is repeated.
  void set(int image, std::span<const Detection> detections);
  void write(const std::filesystem::path& file) const;

 private:
  const tasks::Task& task_;
  std::vector<std::string> image_ids_, category_ids_;  // as JSON text
  std::vector<std::string> entries_;                   // by image; as text, masks take a quarter of the memory
};

// Throws a usage error if `file` holds something other than such a list, such as the annotations.
void require_replaceable_results(const std::filesystem::path& file);

}  // namespace yolamp::evaluation
