#include "trainer/tasks/detection.h"

#include <fmt/format.h>
#include <algorithm>
#include <nlohmann/json.hpp>

namespace yolamp::tasks {
namespace {

std::vector<Detection> find_boxes(ImageOutputs outputs, int classes, const NmsOptions& options,
                                  const PlacedImage& image) {
  std::vector<Detection> detections;
  for (const kernels::BoxCandidate& kept : non_max_suppression(std::move(outputs.candidates), classes, options))
    detections.push_back(box_detection(kept, image));
  return detections;
}

// IoU, or for a crowd the share of the detection that lies inside it. It is computed in double, as pycocotools does,
// because that decides the cases that fall on a threshold.
double coco_overlap(const Box& detection, const Annotation& truth) {
  const auto area = [](const Box& box) { return (double{box.x2} - box.x1) * (double{box.y2} - box.y1); };
  const Box shared{std::max(detection.x1, truth.box.x1), std::max(detection.y1, truth.box.y1),
                   std::min(detection.x2, truth.box.x2), std::min(detection.y2, truth.box.y2)};
  if (shared.x2 <= shared.x1 || shared.y2 <= shared.y1) return 0;
  return area(shared) / (truth.crowd ? area(detection) : area(detection) + area(truth.box) - area(shared));
}

Truth true_boxes(const data::LabelledImage& image, const data::KeypointSchema& /*schema*/) {
  return {[&objects = image.annotations](const Detection& detection, std::span<double> result) {
    for (size_t i = 0; i < objects.size(); ++i) result[i] = coco_overlap(detection.box, objects[i]);
  }};
}

}  // namespace

Detection box_detection(const kernels::BoxCandidate& candidate, const PlacedImage& image) {
  return {.box = image.placement.to_image(box_of(candidate))
                     .clipped(static_cast<float>(image.size.width), static_cast<float>(image.size.height)),
          .class_id = candidate.class_id,
          .confidence = candidate.score};
}

data::Figure box_figure(const Detection& detection, data::Size /*image*/) {
  return {detection.box, detection.class_id, detection.confidence};
}

data::Figure box_label_figure(const data::LabelledImage& image, size_t object) {
  return {image.annotations[object].box, image.annotations[object].class_id};
}

std::vector<data::Figure> box_target_figures(const data::Batch& batch, int slot, data::Size size) {
  const auto width = static_cast<float>(size.width);
  const auto height = static_cast<float>(size.height);
  std::vector<data::Figure> figures;
  for (int row = batch.target_offsets[slot]; row < batch.target_offsets[slot + 1]; ++row) {
    const auto& [class_id, box, angle] = batch.targets[row];
    figures.push_back({Box::from_centre(box.x * width, box.y * height, box.w * width, box.h * height), class_id});
  }
  return figures;
}

std::string box_label_fields(const Detection& detection, data::Size image, bool /*confidences*/) {
  const Box& box = detection.box;
  if (box.area() <= 0) return "";  // it lay wholly in the padding
  const double width = image.width;
  const double height = image.height;
  return fmt::format("{:.6g} {:.6g} {:.6g} {:.6g}", (box.x1 + box.x2) / 2 / width, (box.y1 + box.y2) / 2 / height,
                     box.width() / width, box.height() / height);
}

std::string box_coco_fields(const Detection& detection) {
  const Box& box = detection.box;
  return fmt::format(R"("bbox":[{},{},{},{}])", box.x1, box.y1, box.width(), box.height());
}

nlohmann::ordered_json box_json_fields(const Detection& detection) {
  const Box& box = detection.box;
  return {{"xyxy", json_numbers({box.x1, box.y1, box.x2, box.y2})}};
}

const Task& detection_task() {
  static constexpr Task kTask{
      .post_process = find_boxes,
      .merge = merge_windows,
      .boxes = {"box", true_boxes},
      .figure = box_figure,
      .label_figure = box_label_figure,
      .target_figures = box_target_figures,
      .crop = [](const data::Image& image, const Detection& detection) { return data::crop(image, detection.box); },
      .label_fields = box_label_fields,
      .coco_fields = box_coco_fields,
      .json_fields = box_json_fields,
  };
  return kTask;
}

}  // namespace yolamp::tasks
