#include "models/heads/anchor_free_onnx.h"

#include "models/heads/anchor_free.h"
#include "models/heads/parts.h"

namespace yolamp::models {
namespace {

// Each takes the distances to the left, top, right and bottom to the four numbers of a box.
using BoxMatrix = std::array<std::array<float, 4>, 4>;
constexpr BoxMatrix kCentreFromDistances{{{-0.5, 0, 1, 0}, {0, -0.5, 0, 1}, {0.5, 0, 1, 0}, {0, 0.5, 0, 1}}};
constexpr BoxMatrix kCornersFromDistances{{{-1, 0, 0, 0}, {0, -1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}}};

// One product with this takes each side's expected distance, and makes a box in pixels of the four.
HostTensor bin_weights(const BoxMatrix& sides, int bins, float stride) {
  HostTensor matrix{{4 * bins, 4}, {}};
  for (const auto& side : sides) {
    for (int bin = 0; bin < bins; ++bin) {
      const float distance = bins > 1 ? static_cast<float>(bin) : 1;
      for (const float share : side) matrix.values.push_back(share * distance * stride);
    }
  }
  return matrix;
}

std::string write_angles(OnnxGraph& out, const std::string& logits, const kernels::Extras& extras) {
  if (extras.as_yolo26) return logits;
  return out.op("Mul", {out.op("Add", {out.op("Sigmoid", {logits}), out.scalar(-0.25F)}), out.scalar(kernels::kPi)});
}

// The keypoints share one grid, although OpenCV 4.6 cannot broadcast it. A copy for each would add a megabyte.
std::string write_keypoints(OnnxGraph& out, int node, const std::string& logits, const kernels::Extras& extras) {
  const float stride = stride_of(out.graph(), node);
  const auto [offset, slope] = extras.keypoint_coordinate(0, 0);
  const bool has_visibility = extras.keypoint_values == 3;
  const std::string values = out.reshape(logits, {0, extras.keypoints(), extras.keypoint_values, -1});
  const std::string relative =
      out.op("Mul", {has_visibility ? out.slice(values, 2, 0, 2) : values, out.scalar(slope * stride)});
  const std::string cells = out.transpose(onnx_grid(out, node, {offset, {stride, 0}, {0, stride}}), {1, 0});
  std::vector parts{out.op("Add", {relative, cells})};
  if (has_visibility) parts.push_back(out.op("Sigmoid", {out.slice(values, 2, 2, 3)}));
  return out.reshape(out.concat(parts, 2), {0, extras.channels, -1});
}

// Gives (batch, extras, cells) for each level, as Extras::decoded() defines them. Plain detection has none.
std::vector<std::string> write_extras(OnnxGraph& out) {
  const AnchorFreeAttributes& attributes = attributes_of(out.graph().head);
  const kernels::Extras& extras = attributes.options.extras;
  std::vector<std::string> levels;
  for (const int node : attributes.predicting_branch().extras) {
    const std::string logits = out.reshape(onnx_logits(out, node), {0, extras.channels, -1});
    levels.push_back(extras.task == TaskKind::obb    ? write_angles(out, logits, extras)
                     : extras.task == TaskKind::pose ? write_keypoints(out, node, logits, extras)
                                                     : logits);
  }
  return levels;
}

// Turns the centres of a level's `boxes`, which are relative to their cells.
std::string write_turned_centres(OnnxGraph& out, const std::string& boxes, const std::string& angles) {
  const std::string column = out.transpose(angles, {0, 2, 1});
  const std::string cos = out.op("Cos", {column});
  const std::string sin = out.op("Sin", {column});
  const std::string x = out.slice(boxes, 2, 0, 1);
  const std::string y = out.slice(boxes, 2, 1, 2);
  return out.concat({out.op("Sub", {out.op("Mul", {x, cos}), out.op("Mul", {y, sin})}),
                     out.op("Add", {out.op("Mul", {x, sin}), out.op("Mul", {y, cos})}), out.slice(boxes, 2, 2, 4)},
                    2);
}

// Gives (batch, rows, 4), as corners or else as centre and size.
std::string write_boxes(OnnxGraph& out, bool corners, std::span<const std::string> extras) {
  const Head& head = out.graph().head;
  const int bins = attributes_of(head).options.bins;
  std::vector<std::string> levels;
  for (const int node : attributes_of(head).predicting_branch().boxes) {
    const float stride = stride_of(out.graph(), node);
    std::string shares = out.transpose(out.reshape(onnx_logits(out, node), {0, 4 * bins, -1}), {0, 2, 1});
    if (bins > 1) {
      // Over the last axis, opsets 12 and 13 mean the same by Softmax.
      shares =
          out.reshape(out.op("Softmax", {out.reshape(shares, {0, -1, 4, bins})}, {{"axis", 3}}), {0, -1, 4 * bins});
    }
    std::string relative = out.op(
        "MatMul",
        {shares, out.constant(bin_weights(corners ? kCornersFromDistances : kCentreFromDistances, bins, stride))});
    if (head.task.kind == TaskKind::obb) relative = write_turned_centres(out, relative, extras[levels.size()]);
    const float second = corners ? stride : 0;
    levels.push_back(
        out.op("Add", {relative, onnx_grid(out, node, {0.5, {stride, 0, second, 0}, {0, stride, 0, second}})}));
  }
  return out.concat(levels, 1);
}

// Gives (batch, classes, rows).
std::string write_scores(OnnxGraph& out) {
  const Head& head = out.graph().head;
  std::vector<std::string> levels;
  levels.reserve(head.levels.size());
  for (const int node : head.levels) levels.push_back(out.reshape(onnx_logits(out, node), {0, head.classes, -1}));
  return out.op("Sigmoid", {out.concat(levels, 2)});
}

}  // namespace

std::string write_anchor_free_predictions(OnnxGraph& out) {
  const std::vector<std::string> extras = write_extras(out);
  std::vector parts{out.transpose(write_boxes(out, false, extras), {0, 2, 1}), write_scores(out)};
  if (!extras.empty()) parts.push_back(out.concat(extras, 2));
  return out.concat(parts, 1);
}

OnnxCandidates write_anchor_free_candidates(OnnxGraph& out) {
  const std::vector<std::string> extras = write_extras(out);
  std::vector parts{write_boxes(out, selects_corners(out.graph().head), extras)};
  if (!extras.empty()) parts.push_back(out.transpose(out.concat(extras, 2), {0, 2, 1}));
  return {out.rename(out.concat(parts, 2), kCandidateBoxes),
          out.rename(out.transpose(write_scores(out), {0, 2, 1}), kCandidateScores)};
}

}  // namespace yolamp::models
