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

// Gives (batch, rows, 4), as corners or else as centre and size.
std::string write_boxes(OnnxGraph& out, bool corners) {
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
    const std::string relative = out.op(
        "MatMul",
        {shares, out.constant(bin_weights(corners ? kCornersFromDistances : kCentreFromDistances, bins, stride))});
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
  return out.concat({out.transpose(write_boxes(out, false), {0, 2, 1}), write_scores(out)}, 1);
}

OnnxCandidates write_anchor_free_candidates(OnnxGraph& out) {
  return {out.rename(write_boxes(out, true), kCandidateBoxes),
          out.rename(out.transpose(write_scores(out), {0, 2, 1}), kCandidateScores)};
}

}  // namespace yolamp::models
