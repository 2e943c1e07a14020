#pragma once

#include <string>

#include "data/images/figure.h"

// The parts of a figure as SVG. Coordinates are multiplied by `scale`.
namespace yolamp::report {

struct SvgShape {
  std::string_view element;  // "rect" or "polygon"
  std::string attributes;    // its geometry
};

// The box, upright or oriented.
SvgShape svg_frame(const data::Figure& figure, float scale);

// The elements of the mask, the limbs and the keypoints, as far as the figure has them.
std::string svg_contents(const data::Figure& figure, float scale, std::string_view colour);

}  // namespace yolamp::report
