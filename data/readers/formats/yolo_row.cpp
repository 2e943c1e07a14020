#include "data/readers/formats/yolo_row.h"

#include <algorithm>
#include <cmath>

#include "common/text.h"

namespace yolamp::data {
namespace {

std::string fault_in_range(std::span<const double> coordinates, double margin, int width, int height) {
  const auto [least, most] = std::ranges::minmax(coordinates);
  const std::string size = width > 1 || height > 1 ? fmt::format(" ({}x{})", width, height) : "";
  if (most > 2) {
    return fmt::format(
        "{} looks like pixels, but coordinates go from 0 to 1. Divide x by the image's width and y by its height{}.",
        most, size);
  }
  if (least < -margin || most > 1 + margin) {
    return fmt::format("{} lies well outside 0 to 1. Check that the row was made for an image of this size{}.",
                       least < -margin ? least : most, size);
  }
  if (coordinates.size() == 4 && (coordinates[2] < 0 || coordinates[3] < 0))
    return fmt::format("the box's size is {} by {}. Width and height must be positive.", coordinates[2],
                       coordinates[3]);
  return "";
}

size_t full_size_of(KeypointShape keypoints) { return 5 + static_cast<size_t>(keypoints.count) * keypoints.values; }

// No coordinate of a polygon is 2, but a polygon at the image's edge can have a 0 or a 1 in every third place.
bool has_visibilities(std::span<const double> row) {
  bool any_visible = false;
  for (size_t at = 7; at < row.size(); at += 3) {
    if (!fault_in_visibility(row[at], 0).empty()) return false;
    any_visible = any_visible || row[at] == 2;
  }
  return any_visible && (row.size() - 5) % 3 < 2;
}

std::string fault_in_keypoints(std::span<const double> row, KeypointShape keypoints) {
  for (size_t i = 0; std::cmp_less(i, keypoints.count); ++i) {
    const std::span<const double> values = row.subspan(5 + i * keypoints.values, keypoints.values);
    if (std::string fault = values.size() == 3 ? fault_in_visibility(values[2], i) : ""; !fault.empty()) return fault;
    const auto [least, most] = std::minmax(values[0], values[1]);
    if (values.size() == 2 && most == 2) {
      return fmt::format(
          "keypoint {} (counting from 0) is at ({}, {}), and that 2 looks like a visibility. If each keypoint has one, "
          "kpt_shape must end in 3.",
          i, values[0], values[1]);
    }
    if ((values.size() == 3 ? values[2] > 0 : least >= 0) && (most > 2 || least < -1)) {
      return fmt::format(
          "keypoint {} (counting from 0) is at ({}, {}), which looks like pixels, but coordinates go from 0 to 1. "
          "Divide x by the image's width and y by its height.",
          i, values[0], values[1]);
    }
  }
  return "";
}

// Empty if the row has the form that a task other than detection needs.
std::string fault_in_form(std::span<const double> row, const TaskSpec& task) {
  const TaskKind found = row.size() < 5 ? task.kind : task_of_row(row, task);
  const std::string looks = found == task.kind ? "" : " It looks like a row of " + wrong_task_message(found, task);
  if (task.kind != TaskKind::pose) {
    if (row.size() >= 5 && found == task.kind) return "";
    if (found == TaskKind::pose) return fmt::format("this row has {} numbers.{}", row.size(), looks);
    return fault_in_row_size(row.size(), task) + looks;
  }
  if (task.keypoints.count == 0)
    return "there is no 'kpt_shape' to say how many keypoints a row has. Add it to the data YAML.";
  if (const std::string fault = fault_in_row_size(row.size(), task); !fault.empty()) return fault + looks;
  if (found != TaskKind::pose) return "this row is the four corners of a rectangle." + looks;
  return fault_in_keypoints(row, task.keypoints);
}

}  // namespace

std::vector<std::string> fields_of_row(std::string_view row) {
  std::string text(row);
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (size_t at = text.find(kNoBreakSpace); at != std::string::npos; at = text.find(kNoBreakSpace, at)) {
    text.replace(at, kNoBreakSpace.size(), "  ");
  }
  std::ranges::replace_if(
      text, [](char letter) { return letter == '\t' || letter == ';'; }, ' ');
  // A comma is a decimal mark where the row has no points and has other separators.
  const bool decimal_commas = text.find('.') == std::string::npos && trim(text).find(' ') != std::string::npos;
  const auto is_digit = [&](size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; };
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == ',') text[at] = decimal_commas && is_digit(at + 1) ? '.' : ' ';
  }
  std::vector<std::string> fields;
  for (const std::string_view field : split(text, ' ')) {
    if (!field.empty()) fields.emplace_back(field);
  }
  return fields;
}

std::string fault_in_row_size(size_t numbers, const TaskSpec& task) {
  if (task.kind != TaskKind::pose) {
    const size_t points = numbers == 0 ? 0 : (numbers - 1) / 2;
    if (task.kind == TaskKind::obb ? points == 4 : points >= 3) return "";
    return fmt::format("this row has {} numbers, which are a class and {} point{}, but {}.", numbers, points,
                       points == 1 ? "" : "s",
                       task.kind == TaskKind::obb ? "an oriented box is 'class x1 y1 x2 y2 x3 y3 x4 y4'"
                                                  : "a polygon needs at least 3 points");
  }
  const auto [count, values] = task.keypoints;
  const size_t full = full_size_of(task.keypoints);
  if (count == 0 || numbers == full || numbers == full + 1) return "";
  const size_t given = numbers < 5 || (numbers - 5) % values != 0 ? 0 : (numbers - 5) / values;
  return fmt::format(
      "this row has {} numbers{}, but a class, a box and the {} keypoints of kpt_shape [{}, {}] are {}. Correct the "
      "row or kpt_shape.",
      numbers, given > 0 ? fmt::format(" ({} keypoint{})", given, given == 1 ? "" : "s") : "", count, count, values,
      full);
}

bool is_rectangle_row(std::span<const double> row, int width, int height) {
  if (row.size() != 9 && row.size() != 10) return false;
  const auto gap = [&](size_t axis) { return row[1 + axis] + row[5 + axis] - row[3 + axis] - row[7 + axis]; };
  const double diagonal = std::hypot(row[5] - row[1], row[6] - row[2]);
  // Rounding each of the four corners to a whole pixel leaves a gap of up to two.
  const auto is_rounding = [&](size_t axis, int side) { return side > 0 && std::abs(gap(axis)) * side <= 2.01; };
  return std::hypot(gap(0), gap(1)) < diagonal / 200 || (is_rounding(0, width) && is_rounding(1, height));
}

TaskKind task_of_row(std::span<const double> row, const TaskSpec& wanted) {
  if (row.size() <= 6) return TaskKind::detect;
  const size_t full = full_size_of(wanted.keypoints);
  const bool has_stated_keypoints = wanted.keypoints.count > 0 && (row.size() == full || row.size() == full + 1);
  if ((has_stated_keypoints && !is_rectangle_row(row)) || has_visibilities(row)) return TaskKind::pose;
  if (wanted.kind == TaskKind::segment) return wanted.kind;
  const size_t points = (row.size() - 1) / 2;
  return points == 4 || (points == 5 && row[1] == row[9] && row[2] == row[10]) ? TaskKind::obb : TaskKind::segment;
}

bool is_read_with_keypoints(std::span<const double> row, const TaskSpec& task) {
  return task.keypoints.count > 0 && row.size() > 6 && (task.kind == TaskKind::detect || task.kind == TaskKind::pose);
}

bool has_spare_number(std::span<const double> row, const TaskSpec& task) {
  return is_read_with_keypoints(row, task) ? row.size() > full_size_of(task.keypoints) : row.size() % 2 == 0;
}

std::variant<Outline, std::string> outline_of_row(std::span<const double> row, const TaskSpec& task, int width,
                                                  int height) {
  if (std::string fault = task.kind == TaskKind::detect ? "" : fault_in_form(row, task); !fault.empty()) return fault;
  if (row.size() < 5)
    return fmt::format("this row has {} of the 5 numbers 'class x y width height'. Complete it or remove it.",
                       row.size());
  const KeypointShape keypoints = task.keypoints;
  const size_t full = full_size_of(keypoints);
  const bool has_keypoints = is_read_with_keypoints(row, task);
  if (has_keypoints && row.size() != full && row.size() != full + 1) {
    return fmt::format(
        "this row has {} numbers, but a class, a box and the keypoints of kpt_shape [{}, {}] are {}. Correct the row "
        "or kpt_shape.",
        row.size(), keypoints.count, keypoints.values, full);
  }
  const std::span<const double> coordinates = row.subspan(1, has_keypoints ? 4 : (row.size() - 1) / 2 * 2);
  // A corner of a turned box at the image's edge rightly lies far outside it.
  const double margin = task.kind == TaskKind::obb ? 1 : kOvershoot;
  if (std::string fault = fault_in_range(coordinates, margin, width, height); !fault.empty()) {
    const std::string columns = has_keypoints ? "" : explain_columns(row);
    return columns.empty() ? fault : columns;
  }
  // A keypoint may lie anywhere, and the limit only keeps it within a float.
  const auto point = [&](double x, double y) {
    return Point{static_cast<float>(std::clamp(x, -1e6, 1e6) * width),
                 static_cast<float>(std::clamp(y, -1e6, 1e6) * height)};
  };
  if (coordinates.size() > 4) {
    std::vector<Point> corners;
    for (size_t i = 0; i < coordinates.size(); i += 2) corners.push_back(point(coordinates[i], coordinates[i + 1]));
    return polygon_outline(std::move(corners));
  }
  const Point first = point(row[1] - row[3] / 2, row[2] - row[4] / 2);
  const Point last = point(row[1] + row[3] / 2, row[2] + row[4] / 2);
  Outline outline{{first.x, first.y, last.x, last.y}};
  for (size_t at = 5; has_keypoints && at < full; at += keypoints.values) {
    const double visibility = keypoints.values == 3 ? row[at + 2] : row[at] < 0 || row[at + 1] < 0 ? 0 : 2;
    outline.geometry.keypoints.push_back(
        {point(row[at], row[at + 1]), static_cast<int>(std::clamp(visibility + 0.5, 0.0, 2.0))});
  }
  return outline;
}

}  // namespace yolamp::data
