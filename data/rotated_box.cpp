#include "data/rotated_box.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <opencv2/imgproc.hpp>

namespace yolamp::data {

RotatedBox canonical(RotatedBox box) {
  constexpr float kPi = std::numbers::pi_v<float>;
  if (box.width < box.height) {
    std::swap(box.width, box.height);
    box.angle += kPi / 2;
  }
  // Rounding must not decide between the two ends of the range, which a box at exactly 45 degrees lies on.
  constexpr float kRounding = 1e-5F;
  box.angle = std::max(box.angle - kPi * std::floor(box.angle / kPi + 0.25F + kRounding), -kPi / 4);
  return box;
}

RotatedBox enclosing_rectangle(std::span<const Point> points) {
  std::vector<cv::Point2f> copies;
  copies.reserve(points.size());
  for (const Point point : points) copies.emplace_back(point.x, point.y);
  const cv::RotatedRect found = cv::minAreaRect(copies);
  return canonical({{found.center.x, found.center.y},
                    found.size.width,
                    found.size.height,
                    found.angle / 180 * std::numbers::pi_v<float>});
}

RotatedBox rectangle_along(float angle, std::span<const Point> points) {
  const double cos = std::cos(double{angle});
  const double sin = std::sin(double{angle});
  // The middle and the length of the points' extent in the direction (x, y).
  const auto extent = [&](double x, double y) {
    const auto distance = [&](Point point) { return point.x * x + point.y * y; };
    const auto [first, last] = std::ranges::minmax(points, {}, distance);
    return std::pair{(distance(first) + distance(last)) / 2, static_cast<float>(distance(last) - distance(first))};
  };
  const auto [along, width] = extent(cos, sin);
  const auto [across, height] = extent(-sin, cos);
  const Point centre{static_cast<float>(along * cos - across * sin), static_cast<float>(along * sin + across * cos)};
  return canonical({centre, width, height, angle});
}

}  // namespace yolamp::data
