#include "data/images/letterbox.h"

#include <algorithm>
#include <cmath>

#include "common/rounding.h"
#include "data/images/opencv.h"

namespace yolamp::data {

ScaledSize scale_to_fit(Size image, Size bounds, Resizing resizing) {
  const auto by_axis = [&](Size size) {
    return ScaledSize{size, static_cast<float>(size.width) / static_cast<float>(image.width),
                      static_cast<float>(size.height) / static_cast<float>(image.height)};
  };
  if (resizing == Resizing::validation) return by_axis(fit_within(image, bounds));
  const double scale =
      std::min(static_cast<double>(bounds.width) / image.width, static_cast<double>(bounds.height) / image.height);
  // Halves round to the even number, as in Python.
  const auto scaled = [&](int side) { return std::max(1, static_cast<int>(std::nearbyint(side * scale))); };
  const Size size{scaled(image.width), scaled(image.height)};
  if (resizing == Resizing::deployment_by_axis) return by_axis(size);
  return {size, static_cast<float>(scale), static_cast<float>(scale)};
}

PlacedImage place_at(const ScaledSize& image, Size frame, int left, int top) {
  return {.tile = {.width = image.size.width,
                   .left = left,
                   .top = top,
                   .x1 = std::max(left, 0),
                   .y1 = std::max(top, 0),
                   .x2 = std::min(left + image.size.width, frame.width),
                   .y2 = std::min(top + image.size.height, frame.height)},
          .placement = {.scale_x = image.scale_x,
                        .scale_y = image.scale_y,
                        .offset_x = static_cast<float>(left),
                        .offset_y = static_cast<float>(top)}};
}

PlacedImage place_in_centre(const ScaledSize& image, Size frame) {
  return place_at(image, frame, (frame.width - image.size.width) / 2, (frame.height - image.size.height) / 2);
}

Letterbox letterbox(Image image, Size bounds, Size frame, Resizing resizing) {
  const ScaledSize scaled = scale_to_fit(image.size, bounds, resizing);
  image = resize(std::move(image), scaled.size, resizing == Resizing::validation ? Shrinking::area : Shrinking::linear);
  const PlacedImage placed = place_in_centre(scaled, frame);
  Letterbox result{Image(frame, image.channels), placed.placement};
  std::ranges::fill(result.frame.pixels, kernels::kPadGrey);
  const kernels::Tile& tile = placed.tile;
  const cv::Rect shown(cv::Point(tile.x1, tile.y1), cv::Point(tile.x2, tile.y2));
  as_mat(image)(shown - cv::Point(tile.left, tile.top)).copyTo(as_mat(result.frame)(shown));
  return result;
}

Letterbox letterbox(Image image, Size bounds, int stride, Resizing resizing) {
  const Size size = scale_to_fit(image.size, bounds, resizing).size;
  const Size frame = stride > 0 ? Size{round_up(size.width, stride), round_up(size.height, stride)} : bounds;
  return letterbox(std::move(image), bounds, frame, resizing);
}

}  // namespace yolamp::data
