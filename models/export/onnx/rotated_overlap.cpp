#include "models/export/onnx/rotated_overlap.h"

#include <cmath>

namespace yolamp::models {

std::string write_pairs(OnnxWriter& out, const std::string& op, const std::string& column) {
  return out.op(op, {column, out.transpose(column, {0, 2, 1})});
}

// ProbIoU is described in kernels/math/rotated_overlap.h. It falls as Bhattacharyya's distance between the boxes'
// Gaussians grows, so the threshold is applied to that distance.
std::string write_rotated_overlaps(OnnxWriter& out, const std::string& boxes, float threshold) {
  constexpr float kEpsilon = 1e-7F;
  const auto column = [&](int index) { return out.slice(boxes, 2, index, index + 1); };
  const auto square = [&](const std::string& x) { return out.op("Mul", {x, x}); };
  const auto scaled = [&](const std::string& x, float factor) { return out.op("Mul", {x, out.scalar(factor)}); };
  const auto guarded = [&](const std::string& x) { return out.op("Add", {x, out.scalar(kEpsilon)}); };

  const std::string along = scaled(square(column(2)), 1.F / 12);
  const std::string across = scaled(square(column(3)), 1.F / 12);
  const std::string twice_root = scaled(out.op("Sqrt", {out.op("Mul", {along, across})}), 2);
  const std::string angle = column(4);
  const std::string sin = out.op("Sin", {angle});
  const std::string turned = out.op("Mul", {out.op("Sub", {along, across}), sin});
  const std::string moved = out.op("Mul", {turned, sin});

  // These three are the sum of two boxes' covariances.
  const std::string xx = write_pairs(out, "Add", out.op("Sub", {along, moved}));
  const std::string yy = write_pairs(out, "Add", out.op("Add", {across, moved}));
  const std::string xy = write_pairs(out, "Add", out.op("Mul", {turned, out.op("Cos", {angle})}));
  const std::string determinant = out.op("Sub", {out.op("Mul", {xx, yy}), square(xy)});
  const std::string dx = write_pairs(out, "Sub", column(0));
  const std::string dy = write_pairs(out, "Sub", column(1));
  const std::string spread =
      out.op("Sub", {out.op("Add", {out.op("Mul", {xx, square(dy)}), out.op("Mul", {yy, square(dx)})}),
                     scaled(out.op("Mul", {xy, out.op("Mul", {dx, dy})}), 2)});
  const std::string ratio = out.op("Div", {determinant, guarded(write_pairs(out, "Mul", twice_root))});
  const std::string distance = out.op("Add", {scaled(out.op("Div", {spread, guarded(determinant)}), 0.25F),
                                              scaled(out.op("Log", {guarded(ratio)}), 0.5F)});
  const double hellinger = 1.0 - threshold;
  return out.op("Less", {distance, out.scalar(static_cast<float>(-std::log1p(kEpsilon - hellinger * hellinger)))});
}

}  // namespace yolamp::models
