#pragma once

#include "trainer/tasks/task.h"

// The parts of detection_task() that the other tasks build on.
namespace yolamp::tasks {

inline Point point_in_image(Point point, const data::Placement& placement) {
  const Box moved = placement.to_image({point.x, point.y, point.x, point.y});
  return {moved.x1, moved.y1};
}

// The candidate's box in the image's own pixels, clipped to the image.
Detection box_detection(const kernels::BoxCandidate& candidate, const PlacedImage& image);

data::Figure box_figure(const Detection& detection, data::Size image);
data::Figure box_label_figure(const data::LabelledImage& image, size_t object);
std::vector<data::Figure> box_target_figures(const data::Batch& batch, int slot, data::Size size);

std::string box_label_fields(const Detection& detection, data::Size image, bool confidences);
std::string box_coco_fields(const Detection& detection);
nlohmann::ordered_json box_json_fields(const Detection& detection);

}  // namespace yolamp::tasks
