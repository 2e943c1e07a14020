#include "data/rotated_box.h"

#include <numbers>
#include <opencv2/imgproc.hpp>

namespace yolamp::data {

RotatedBox canonical(RotatedBox box) {
  constexpr float kPi = std::numbers::pi_v<float>;
  if (box.width < box.height) {
    std::swap(box.width, box.height);
    box.angle += kPi / 2;
  }
  box.angle -= kPi * std::floor(box.angle / kPi + 0.25F);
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

}  // namespace yolamp::data
