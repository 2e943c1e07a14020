#include "trainer/report/svg_figure.h"

#include <fmt/format.h>
#include <cmath>
#include <span>

namespace yolamp::report {
namespace {

// "x,y x,y ...". A point is left out if it is within `spacing` of the last one, since a mask has one for every pixel.
std::string svg_points(std::span<const yolamp::Point> points, float scale, float spacing = 0) {
  std::string text;
  yolamp::Point last;
  for (const yolamp::Point& point : points) {
    if (!text.empty() && std::hypot(point.x - last.x, point.y - last.y) * scale < spacing) continue;
    text += fmt::format("{}{:.1f},{:.1f}", text.empty() ? "" : " ", point.x * scale, point.y * scale);
    last = point;
  }
  return text;
}

}  // namespace

SvgShape svg_frame(const data::Figure& figure, float scale) {
  if (!figure.corners.empty()) return {"polygon", fmt::format("points='{}'", svg_points(figure.corners, scale))};
  const Box& box = figure.box;
  return {"rect", fmt::format("x='{:.1f}' y='{:.1f}' width='{:.1f}' height='{:.1f}'", box.x1 * scale, box.y1 * scale,
                              box.width() * scale, box.height() * scale)};
}

std::string svg_contents(const data::Figure& figure, float scale, std::string_view colour) {
  constexpr float kMaskSpacing = 1.5F;
  std::string svg;
  std::string path;
  for (const auto& outline : figure.outlines) path += "M" + svg_points(outline, scale, kMaskSpacing) + "Z";
  if (!path.empty())
    svg += fmt::format("<path class='mask' d='{}' fill='{}' fill-opacity='.45' fill-rule='evenodd'/>", path, colour);
  path.clear();
  for (const auto& limb : figure.limbs) path += "M" + svg_points(limb, scale);
  if (!path.empty()) svg += fmt::format("<path class='limbs' d='{}' fill='none' stroke='{}'/>", path, colour);
  for (const auto& [x, y] : figure.keypoints) {
    svg += fmt::format("<circle class='keypoint' cx='{:.1f}' cy='{:.1f}' r='2' fill='{}' stroke='#fff'/>", x * scale,
                       y * scale, colour);
  }
  return svg;
}

}  // namespace yolamp::report
