#include "data/sampling/scanlines.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace yolamp::data {
namespace {

// The first pixel whose centre is at or after `position`.
int pixel_from(float position, int pixels) {
  return static_cast<int>(std::fmin(std::fmax(std::ceil(position - 0.5F), 0.F), static_cast<float>(pixels)));
}

}  // namespace

// An edge visits only the rows that it crosses. Each row is crossed an even number of times, so the crossings pair up.
void scan_polygons(std::span<const std::vector<Point>> polygons, Size size, std::vector<PixelRun>& runs) {
  std::vector<std::pair<int, int>> crossings;  // y and x
  for (const std::vector<Point>& polygon : polygons) {
    for (size_t i = 0; i < polygon.size(); ++i) {
      const Point from = polygon[i == 0 ? polygon.size() - 1 : i - 1];
      const Point to = polygon[i];
      const auto [first, end] = std::minmax({pixel_from(from.y, size.height), pixel_from(to.y, size.height)});
      for (int y = first; y < end; ++y)
        crossings.emplace_back(y, pixel_from(crossing_at(from, to, static_cast<float>(y) + 0.5F), size.width));
    }
  }
  std::ranges::sort(crossings);
  for (size_t i = 0; i < crossings.size(); i += 2)
    runs.push_back({crossings[i].first, crossings[i].second, crossings[i + 1].second});
}

}  // namespace yolamp::data
