#include "trainer/tasks/mask_polygons.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "data/mask_outline.h"
#include "trainer/tasks/mask_runs.h"
#include "trainer/tasks/task.h"

namespace yolamp::tasks {
namespace {

// pycocotools draws each edge as a line on a grid that is five times finer. Pixel column c enters or leaves the polygon
// where that line steps between the fine columns 5c + 2 and 5c + 3.
constexpr int64_t kFine = 5;
constexpr int64_t kBeforeCentre = 2;

struct FinePoint {
  int64_t x, y;
};

// Unlike std::lround, it moves negative numbers up, as pycocotools does.
int64_t rounded_as_coco(double value) { return static_cast<int64_t>(std::trunc(value + 0.5)); }

// The rounding needs the label's own digits, since 100.1 is on a boundary and the nearest float is not.
int64_t on_fine_grid(float pixels) {
  constexpr double kFarthest = 1e8;
  return rounded_as_coco(kFine * std::clamp(with_shortest_digits(pixels), -kFarthest, kFarthest));
}

// The fine row at which the line steps between the fine columns `x` and `x + 1`. A line takes one step at a time along
// its longer axis, from its lower end, and rounds the other coordinate.
int64_t fine_row_at(FinePoint left, FinePoint right, int64_t x) {
  const auto rounded = [](int64_t from, int64_t to, int64_t steps, int64_t step) {
    const double slope = static_cast<double>(to - from) / static_cast<double>(steps);
    return rounded_as_coco(static_cast<double>(from) + slope * static_cast<double>(step));
  };
  const int64_t width = right.x - left.x;
  const int64_t height = std::abs(right.y - left.y);
  if (width >= height)
    return std::min(rounded(left.y, right.y, width, x - left.x), rounded(left.y, right.y, width, x + 1 - left.x));
  const FinePoint top = left.y < right.y ? left : right;
  const FinePoint bottom = left.y < right.y ? right : left;
  const auto steps = std::views::iota(int64_t{0}, height);
  return top.y + *std::ranges::partition_point(steps, [&](int64_t step) {
           return (rounded(top.x, bottom.x, height, step + 1) <= x) == (top.x <= x);
         });
}

void add_runs_of(std::span<const Point> polygon, data::Size image, std::vector<PixelRun>& runs) {
  std::vector<FinePoint> points;
  for (const Point& point : polygon) points.push_back({on_fine_grid(point.x), on_fine_grid(point.y)});
  // The first pixel whose centre is at or past a fine coordinate.
  const auto pixel_from = [](int64_t fine, int64_t side) {
    return std::clamp<int64_t>((fine - kBeforeCentre + kFine - 1) / kFine, 0, side);
  };
  std::vector<int64_t> crossings;
  for (size_t i = 0; i < points.size(); ++i) {
    const auto [left, right] = std::ranges::minmax(points[i], points[(i + 1) % points.size()], {}, &FinePoint::x);
    for (int64_t column = pixel_from(left.x, image.width); column < pixel_from(right.x, image.width); ++column) {
      const int64_t row = fine_row_at(left, right, column * kFine + kBeforeCentre);
      crossings.push_back(column * image.height + pixel_from(row, image.height));
    }
  }
  std::ranges::sort(crossings);
  for (size_t i = 1; i < crossings.size(); i += 2) runs.push_back({crossings[i - 1], crossings[i]});
}

// Whether an outline along the edges of pixels holds the pixel with this top left corner.
bool holds_pixel(std::span<const Point> outline, Point corner) {
  bool inside = false;
  Point previous = outline.back();
  for (const Point& point : outline) {
    if (point.x <= corner.x && (previous.y <= corner.y) != (point.y <= corner.y)) inside = !inside;
    previous = point;
  }
  return inside;
}

}  // namespace

RunLengthMask mask_of(std::span<const std::vector<Point>> polygons, data::Size image) {
  std::vector<PixelRun> runs;
  for (const std::vector<Point>& polygon : polygons) add_runs_of(polygon, image, runs);
  std::ranges::sort(runs);
  MaskBuilder builder(image);
  for (const PixelRun& run : runs) builder.add(run);
  return std::move(builder).finish();
}

// The outlines come from left to right, so a part comes after any that has it in a hole.
std::vector<Point> polygon_of(const RunLengthMask& mask) {
  std::vector<std::vector<Point>> parts;
  std::vector<Point> polygon;
  for (std::vector<Point>& outline : data::outlines_of(mask)) {
    const Point start = outline.front();
    const auto holds_it = [&](const std::vector<Point>& part) { return holds_pixel(part, start); };
    if (data::signed_area(outline) < 0 || std::ranges::any_of(parts, holds_it)) continue;
    parts.push_back(outline);
    const auto nearest = std::ranges::min_element(polygon, {}, [&](const Point& point) {
      return (point.x - start.x) * (point.x - start.x) + (point.y - start.y) * (point.y - start.y);
    });
    if (nearest != polygon.end()) {
      outline.insert(outline.begin(), *nearest);
      outline.push_back(start);
    }
    polygon.insert(nearest, outline.begin(), outline.end());
  }
  return polygon;
}

}  // namespace yolamp::tasks
