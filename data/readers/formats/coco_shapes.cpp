#include "data/readers/formats/coco_shapes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/readers/formats/masks.h"
#include "data/readers/formats/task_labels.h"

namespace yolamp::data {
namespace {

bool is_coordinate(double number) { return std::abs(number) < 1e9; }
float coordinate_of(double number) { return is_coordinate(number) ? static_cast<float>(number) : 0; }

std::string fault_in_coco_polygon(const std::vector<double>& numbers) {
  if (!std::ranges::all_of(numbers, is_coordinate))
    return "a polygon must be a list of numbers: [x1, y1, x2, y2, ...]. Correct it, or remove the annotation.";
  if (numbers.size() % 2 != 0)
    return fmt::format("a polygon has {} numbers, but each point has an x and a y. Correct it.", numbers.size());
  return numbers.empty() ? "" : fault_in_polygon_size(numbers.size() / 2);
}

std::string fault_in_coco_keypoints(const std::vector<double>& numbers) {
  if (numbers.size() % 3 != 0) {
    return fmt::format("'keypoints' has {} numbers, but each keypoint has 3: x, y and its visibility. Correct it.",
                       numbers.size());
  }
  for (size_t at = 0; at < numbers.size(); at += 3) {
    if (std::string fault = fault_in_visibility(numbers[at + 2], at / 3); !fault.empty()) return fault;
    if (numbers[at + 2] > 0 && !(is_coordinate(numbers[at]) && is_coordinate(numbers[at + 1])))
      return fmt::format("keypoint {} (counting from 0) has no x or y. Correct it, or give it visibility 0.", at / 3);
  }
  return "";
}

MaskOrFault mask_of(const CocoShapes& shapes) {
  if (shapes.rle_size.size() != 2) return "an RLE must have the 'size' [height, width]. Add it.";
  const std::optional<std::vector<double>> counts =
      shapes.compressed_counts ? coco_counts(*shapes.compressed_counts) : shapes.rle_counts;
  if (!counts) return "the RLE's 'counts' is not text that pycocotools writes. Export it again.";
  return coco_mask(*counts, shapes.rle_size[1], shapes.rle_size[0]);
}

}  // namespace

std::string CocoShapes::add_to(Geometry& geometry, TaskKind task) const {
  const bool needs_polygons = task == TaskKind::obb || task == TaskKind::segment;
  for (const std::vector<double>& numbers : polygons) {
    if (std::string fault = needs_polygons ? fault_in_coco_polygon(numbers) : ""; !fault.empty()) return fault;
    if (numbers.size() < 6) continue;
    std::vector<Point>& polygon = geometry.polygons.emplace_back();
    for (size_t at = 0; at + 1 < numbers.size(); at += 2)
      polygon.push_back({coordinate_of(numbers[at]), coordinate_of(numbers[at + 1])});
  }
  if (std::string fault = task == TaskKind::pose ? fault_in_coco_keypoints(keypoints) : ""; !fault.empty())
    return fault;
  for (size_t at = 0; at + 2 < keypoints.size(); at += 3) {
    geometry.keypoints.push_back({{coordinate_of(keypoints[at]), coordinate_of(keypoints[at + 1])},
                                  std::clamp(static_cast<int>(coordinate_of(keypoints[at + 2])), 0, 2)});
  }
  if (!has_rle || task == TaskKind::detect) return "";
  MaskOrFault mask = mask_of(*this);
  if (std::string* fault = std::get_if<std::string>(&mask)) return std::move(*fault);
  geometry.mask = std::get<RunLengthMask>(std::move(mask));
  return "";
}

}  // namespace yolamp::data
