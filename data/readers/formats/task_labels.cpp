#include "data/readers/formats/task_labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/listing.h"
#include "data/mask_outline.h"
#include "data/readers/problems.h"
#include "data/rotated_box.h"

namespace yolamp::data {
namespace {

std::vector<Point> corners_of(const Box& box) {
  return {{box.x1, box.y1}, {box.x2, box.y1}, {box.x2, box.y2}, {box.x1, box.y2}};
}

// Some tools end a polygon with its first point again.
bool has_four_corners(const Geometry& geometry) {
  if (geometry.polygons.size() != 1 || !geometry.mask.runs.empty()) return false;
  const std::vector<Point>& polygon = geometry.polygons.front();
  return polygon.size() == 4 || (polygon.size() == 5 && polygon.front() == polygon.back());
}

bool is_upright(std::span<const Point> polygon) {
  return std::ranges::adjacent_find(polygon, [](Point from, Point to) {
           return std::min(std::abs(to.x - from.x), std::abs(to.y - from.y)) >
                  std::hypot(to.x - from.x, to.y - from.y) / 500;
         }) == polygon.end();
}

std::string what_labels_need(const TaskSpec& task) {
  if (task.kind == TaskKind::obb) return "4 corners";
  if (task.kind == TaskKind::segment) return "a polygon of at least 3 points";
  const auto [count, values] = task.keypoints;
  return count == 0 ? "keypoints" : fmt::format("the {0} keypoints of kpt_shape [{0}, {1}]", count, values);
}

// A shape that is no four corners gets the least rectangle around it.
void fit_to_obb(Outline& outline) {
  Geometry& geometry = outline.geometry;
  std::vector<Point> points;
  for (const std::vector<Point>& polygon : geometry.polygons)
    points.insert(points.end(), polygon.begin(), polygon.end());
  if (points.empty()) {
    geometry = {.polygons = {corners_of(outline.box)}, .rotated = true};
    return;
  }
  const RotatedBox rectangle = enclosing_rectangle(points);
  const std::array corners = rectangle.corners();
  if (!has_four_corners(geometry)) points.assign(corners.begin(), corners.end());
  points.resize(4);
  outline = corners_outline(std::move(points));
  if (!(rectangle.height > rectangle.width / 100'000)) outline.box = {};
}

std::string fit_to_pose(Geometry& geometry, KeypointShape shape, std::span<const std::string> names) {
  if (shape.count == 0) return "";
  const auto count = static_cast<size_t>(shape.count);
  const size_t of_class = names.empty() ? count : names.size();
  const std::vector<std::string> own_names = std::exchange(geometry.keypoint_names, {});
  const std::vector<Keypoint> given = std::exchange(geometry.keypoints, std::vector(count, Keypoint{.visibility = 0}));
  if (own_names.empty() || std::ranges::equal(own_names, names)) {
    if (given.size() > count || (!given.empty() && given.size() != count && given.size() != of_class)) {
      return fmt::format(
          "this object has {} keypoint{}, but must have {}. Give each, with visibility 0 if it is absent.",
          given.size(), given.size() == 1 ? "" : "s", of_class);
    }
    std::ranges::copy(given, geometry.keypoints.begin());
    return "";
  }
  for (size_t i = 0; i < given.size(); ++i) {
    const auto place = static_cast<size_t>(std::ranges::find(names, own_names[i]) - names.begin());
    if (place >= std::min(names.size(), count)) {
      return fmt::format("'{}' is not one of this object's {} keypoints: {}. Correct its name, or remove it.",
                         printable(own_names[i]), of_class, printable(first_few(names), 300));
    }
    if (geometry.keypoints[place].visibility > 0)
      return fmt::format("this object has the keypoint '{}' twice. Remove one.", printable(own_names[i]));
    geometry.keypoints[place] = given[i];
  }
  return "";
}

}  // namespace

TaskKind task_of(const Outline& outline, TaskKind wanted) {
  const Geometry& geometry = outline.geometry;
  const bool has_area = !geometry.polygons.empty() || !geometry.mask.runs.empty();
  if (wanted == TaskKind::obb && (geometry.rotated || outline.turnable || has_four_corners(geometry))) return wanted;
  if (wanted == TaskKind::segment && has_area && !geometry.rotated) return wanted;
  if (!geometry.keypoints.empty()) return TaskKind::pose;
  if (geometry.rotated) return TaskKind::obb;
  return has_area ? TaskKind::segment : TaskKind::detect;
}

std::string wrong_task_message(TaskKind found, const TaskSpec& wanted) {
  const TaskWords& words = words_for(found);
  return fmt::format(
      "{}, for the task '{}', but the model's task '{}' needs {} for each object. Use {} model such as yolo11n{}, or "
      "correct the labels.",
      found == TaskKind::segment ? "polygons or masks" : words.results, words.name, words_for(wanted.kind).name,
      what_labels_need(wanted),
      std::array{"a detection", "an OBB", "a segmentation", "a pose"}.at(static_cast<size_t>(found)), words.suffix);
}

void TaskEvidence::add(TaskKind task, int place, size_t row_size) {
  const auto kind = static_cast<size_t>(task);
  if (labels.at(kind)++ > 0) return;
  first_places.at(kind) = place;
  first_row_sizes.at(kind) = static_cast<int>(row_size);
}

void TaskEvidence::add(const Outline& outline, TaskKind wanted, int place) {
  add(task_of(outline, wanted), place);
  turned += std::ranges::all_of(outline.geometry.polygons, is_upright) ? 0 : 1;
}

std::string fit_to_task(Outline& outline, const TaskSpec& task, const ObjectContext& object) {
  if (task.kind == TaskKind::detect) return "";
  Geometry& geometry = outline.geometry;
  if (const RunLengthMask& mask = geometry.mask; !mask.runs.empty()) {
    if (object.width > 0 && (mask.width != object.width || mask.height != object.height)) {
      return fmt::format("the RLE mask's size is {}x{}, but its image's is {}x{}. {}", mask.width, mask.height,
                         object.width, object.height,
                         mask.width == object.height && mask.height == object.width
                             ? "An RLE's 'size' is [height, width]."
                             : "Use the image that was labelled, or make the mask again for this one.");
    }
    geometry.polygons = outlines_of(mask);
    if (geometry.polygons.empty()) outline.box = {};
  }
  if (task.kind == TaskKind::pose) {
    std::erase_if(geometry.polygons, [](const std::vector<Point>& polygon) { return polygon.size() < 3; });
    return fit_to_pose(geometry, task.keypoints, object.keypoint_names);
  }
  for (const std::vector<Point>& polygon : geometry.polygons) {
    if (std::string fault = fault_in_polygon_size(polygon.size()); !fault.empty()) return fault;
  }
  if (task.kind == TaskKind::obb) {
    fit_to_obb(outline);
    return "";
  }
  if (const TaskKind found = task_of(outline, task.kind); found != task.kind && !object.crowd)
    return "this label looks like those of " + wrong_task_message(found, task);
  if (geometry.polygons.empty()) geometry.polygons = {corners_of(outline.box)};
  geometry = {.polygons = std::move(geometry.polygons), .mask = std::move(geometry.mask), .area = geometry.area};
  return "";
}

std::string fault_in_visibility(double visibility, size_t keypoint) {
  if (visibility == 0 || visibility == 1 || visibility == 2) return "";
  return fmt::format(
      "keypoint {} (counting from 0) has the visibility {}, but that must be 0 (not labelled), 1 (hidden) or 2 "
      "(visible).",
      keypoint, visibility);
}

std::string fault_in_polygon_size(size_t points) {
  if (points >= 3) return "";
  return fmt::format("this polygon has {} point{}, but needs at least 3 points. Complete it or remove it.", points,
                     points == 1 ? "" : "s");
}

}  // namespace yolamp::data
