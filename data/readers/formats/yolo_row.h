#pragma once

#include <span>
#include <string>
#include <variant>

#include "data/readers/formats/label_file.h"

namespace yolamp::data {

// Splits a row of a text file at its spaces, tabs, commas or semicolons.
std::vector<std::string> fields_of_row(std::string_view row);

// Reads `class x y w h`, which keypoints may follow, or `class x1 y1 x2 y2 x3 y3 ...`. One more number is a
// confidence, and is ignored. Returns the shape in pixels of an image of `width` by `height`, or what is wrong with it.
// Detection takes any of these rows, and each other task only its own.
std::variant<Outline, std::string> outline_of_row(std::span<const double> row, const TaskSpec& task, int width,
                                                  int height);

// Which task a row of at least five numbers is for. If it suits `wanted`, it is that.
TaskKind task_of_row(std::span<const double> row, const TaskSpec& wanted);
// Whether the row is the corners of a rectangle, which is a parallelogram in fractions of an image. Given the image's
// size, the corners may have been rounded to its pixels.
bool is_rectangle_row(std::span<const double> row, int width = 0, int height = 0);
// Empty if a row of the task, which is not detection, can have this many numbers.
std::string fault_in_row_size(size_t numbers, const TaskSpec& task);
bool is_read_with_keypoints(std::span<const double> row, const TaskSpec& task);
// Whether the last number of a readable row is taken as a confidence.
bool has_spare_number(std::span<const double> row, const TaskSpec& task);

}  // namespace yolamp::data
