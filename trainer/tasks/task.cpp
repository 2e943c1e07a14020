#include "trainer/tasks/task.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/text.h"

namespace yolamp::tasks {

const Task& task_for(const TaskSpec& spec) {
  switch (spec.kind) {
    case TaskKind::obb:
      return obb_task();
    case TaskKind::segment:
      return segment_task();
    case TaskKind::pose:
      return pose_task(spec.keypoints.values == 3);
    case TaskKind::detect:
      break;
  }
  return detection_task();
}

void require_tiles_suit(const TaskSpec& spec, const InputSpec& input) {
  if (!input.is_tiled() || task_for(spec).merge != nullptr) return;
  fail(ErrorKind::usage,
       "--tile {}: this model finds {}, and only boxes and oriented boxes can be joined across tiles. Give --tile 0, "
       "and a larger --imgsz if the objects are small.",
       input.tiling.size, words_for(spec.kind).results);
}

const data::Geometry& geometry_of(const data::LabelledImage& image, size_t object) {
  static const data::Geometry none;
  return image.geometry.empty() ? none : image.geometry[object];
}

double with_shortest_digits(float value) { return parse_number(fmt::format("{}", value)).value_or(value); }

nlohmann::ordered_json json_numbers(std::initializer_list<float> values) {
  nlohmann::ordered_json list;
  for (const float value : values) list.push_back(with_shortest_digits(value));
  return list;
}

std::string normalized_points(std::span<const Point> points, data::Size image) {
  std::string text;
  for (const Point& point : points) {
    fmt::format_to(std::back_inserter(text), "{}{:.6g} {:.6g}", text.empty() ? "" : " ", double{point.x} / image.width,
                   double{point.y} / image.height);
  }
  return text;
}

}  // namespace yolamp::tasks
