// The JSON that LabelMe and X-AnyLabeling write for each image.
#include <cmath>

#include "common/text.h"
#include "data/readers/formats/formats.h"
#include "data/readers/formats/json_input.h"
#include "data/readers/formats/masks.h"
#include "data/readers/formats/regions.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace {

std::string labelme_type(const Json& shape) {
  const std::string type = json_word(member_of(shape, "shape_type"));
  return type.empty() ? "polygon" : type;
}

std::string labelme_label(const Json& shape) { return std::string(trim_spaces(json_word(member_of(shape, "label")))); }

bool is_labelme_rotation(const std::string& type) { return type == "rotation" || type == "oriented_rectangle"; }

Region::Kind labelme_kind(const Json& shape) {
  if (is_labelme_area(labelme_label(shape))) return Region::Kind::other;
  const std::string type = labelme_type(shape);
  if (type == "rectangle" || is_labelme_rotation(type)) return Region::Kind::box;
  if (type == "polygon" || type == "quadrilateral" || type == "circle" || type == "mask") return Region::Kind::polygon;
  return type == "point" || type == "points" ? Region::Kind::points : Region::Kind::other;
}

Outline labelme_outline(const std::string& type, std::vector<Point> points) {
  const Box bounds = bounds_of(points);
  if (type == "rectangle") return {bounds};
  // A mask's two points are its first pixel and its last.
  if (type == "mask") return {{bounds.x1, bounds.y1, bounds.x2 + 1, bounds.y2 + 1}};
  if (type == "circle") {
    const double radius = std::hypot(points.back().x - points.front().x, points.back().y - points.front().y);
    return ellipse_outline(points.front(), radius, radius, 0);
  }
  if (type == "point" || type == "points") {
    Outline outline;
    for (const Point& point : points) outline.geometry.keypoints.push_back({point});
    return outline;
  }
  // A rotated rectangle's corners are stored after the rotation.
  return is_labelme_rotation(type) && points.size() == 4 ? corners_outline(std::move(points))
                                                         : polygon_outline(std::move(points));
}

// Empty if the shape has a fault.
std::optional<Region> labelme_region(const Json& shape, const LabelContext& context, LabelCollector& labels) {
  std::vector<Point> points = json_points(member_of(shape, "points"));
  if (points.empty())
    return labels.reject("'points' must be a list of [x, y] numbers. Correct it, or remove the shape.");
  const std::string type = labelme_type(shape);
  const TaskKind task = context.rules.task;
  if (task == TaskKind::obb && is_labelme_rotation(type) && points.size() != 4)
    return labels.reject("this rotated box has {} points, but must have 4 corners. Draw it again.", points.size());
  Region region{labelme_kind(shape), labelme_outline(type, std::move(points)), labelme_label(shape),
                json_word(member_of(shape, "group_id")), member_of(shape, "difficult") == true};
  // X-AnyLabeling marks a hidden keypoint as difficult.
  if (task == TaskKind::pose && region.crowd) {
    for (Keypoint& keypoint : region.outline.geometry.keypoints) keypoint.visibility = 1;
  }
  if (type != "mask" || task == TaskKind::detect || !region.has_box() || context.width == 0) return region;
  const Box box = region.outline.box;
  const double left = std::floor(box.x1);
  const double top = std::floor(box.y1);
  MaskOrFault mask = png_mask(json_word(member_of(shape, "mask")),
                              {left, top, std::floor(box.x2) - left, std::floor(box.y2) - top,
                               static_cast<double>(context.width), static_cast<double>(context.height)});
  if (const std::string* fault = std::get_if<std::string>(&mask)) return labels.reject("{}", *fault);
  region.outline.geometry.mask = std::get<RunLengthMask>(std::move(mask));
  return region;
}

void read_labelme_shapes(const Json& shapes, const LabelContext& context, LabelCollector& labels) {
  const auto move_to = [&](int place) { labels.move_to(0, fmt::format("shapes[{}]: ", place)); };
  std::vector<Region> regions;
  int place = 0;
  for (const Json& shape : items_of(shapes)) {
    move_to(place);
    if (std::optional<Region> region = labelme_region(shape, context, labels)) {
      region->place = place;
      regions.push_back(std::move(*region));
    }
    ++place;
  }
  for (Region& region : merge_groups(std::move(regions), context.rules.task)) {
    move_to(region.place);
    if (!region.fault.empty()) {
      labels.reject("{}", region.fault);
    } else if (!region.has_box()) {
      labels.result.without_box.push_back(0);
    } else if (region.label.empty() && !context.rules.single_class) {
      labels.reject("this shape has no label. Give it one, or remove it.");
    } else if (const std::optional<int> id = labels.class_named(region.label);
               id && labels.fits_image(region.outline)) {
      labels.add(std::move(region.outline), *id, region.crowd, region.label);
    }
  }
}

LabelFile parse_labelme(std::string_view text, const LabelContext& context) {
  if (trim(text).empty()) return {};
  LabelCollector labels(context);
  try {
    const Json root = parse_json(text, context.file.string());
    if (!member_of(root, "shapes").is_array()) {
      labels.reject(
          "this has no list of 'shapes', as LabelMe writes. Export the labels in a format that yolamp reads.");
    } else if (labels.fits_image(json_number(member_of(root, "imageWidth")).value_or(0),
                                 json_number(member_of(root, "imageHeight")).value_or(0))) {
      read_labelme_shapes(member_of(root, "shapes"), context, labels);
    }
  } catch (const Error& error) {
    labels.reject("{}", problem_of(error, context.file).message);
  }
  return std::move(labels.result);
}

std::vector<std::string> labelme_names(std::string_view text) {
  Json root;
  try {
    root = parse_json(text, "");
  } catch (const Error&) {
    return {};
  }
  std::vector<std::string> names;
  for (const Json& shape : items_of(member_of(root, "shapes"))) {
    if (Region{labelme_kind(shape)}.has_box() && !labelme_label(shape).empty()) names.push_back(labelme_label(shape));
  }
  return names;
}

bool is_labelme(std::string_view start) {
  const auto has = [&](std::string_view key) { return start.find(key) != std::string_view::npos; };
  return trim(start).starts_with('{') && (has(R"("shapes")") || has(R"("imageData")")) && !has(R"("categories")") &&
         !has(R"("file_name")") && !has(R"("category_id")");
}

}  // namespace

bool is_labelme_area(std::string_view label) { return label == "__ignore__" || label == "_background_"; }

const LabelFormat labelme_format{"LabelMe", ".json", is_labelme, parse_labelme, labelme_names};

}  // namespace yolamp::data
