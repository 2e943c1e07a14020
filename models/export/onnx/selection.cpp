// From every prediction to a fixed number of detections, with no loop over the batch.
#include "models/export/onnx/selection.h"

#include <algorithm>
#include <numeric>

#include "models/export/onnx/rotated_overlap.h"

namespace yolamp::models {
namespace {

std::string zeros_like(OnnxWriter& out, const std::string& x) { return out.op("Mul", {x, out.scalar(0)}); }

// The rows of `table`, which is (batch, rows, width), that `indices` names as (batch, count, 1).
std::string take_rows(OnnxWriter& out, const std::string& table, int width, const std::string& indices) {
  return out.op("GatherElements", {table, out.op("Expand", {indices, out.integers({1, 1, width})})}, {{"axis", 1}});
}

// A small image has few rows. TopK fails on fewer than it is asked for, and in OpenCV also on just as many.
std::string with_enough_rows(OnnxGraph& out, const std::string& table, int rows, int wanted) {
  if (!out.options().dynamic && rows > wanted) return table;
  return out.op("Pad", {table, out.integers({0, 0, 0, 0, wanted, 0})});
}

// Candidates' boxes have their extras with them.
int box_width(const OnnxGraph& out) { return 4 + out.graph().head.extra_width; }

std::string without_extras(OnnxGraph& out, const std::string& boxes) {
  return box_width(out) > 4 ? out.slice(boxes, 2, 0, 4) : boxes;
}

std::string join_detections(OnnxGraph& out, const std::string& boxes, const std::string& scores,
                            const std::string& classes) {
  std::vector columns{without_extras(out, boxes), scores, classes};
  if (box_width(out) > 4) columns.push_back(out.slice(boxes, 2, 4, box_width(out)));
  return out.concat(columns, 2);
}

// Of so many `rows` of detections, NMS has left those with a score above 0. The output's other rows are zeros.
std::string best_survivors(OnnxGraph& out, const std::string& detections, int rows) {
  const int count = out.options().max_detections;
  const std::string table = with_enough_rows(out, detections, rows, count);
  const OnnxWriter::Top top = out.top(out.slice(table, 2, 4, 5), 1, count);
  const std::string used = out.cast(out.op("Greater", {top.values, out.scalar(0)}), OnnxType::f32);
  return out.op("Mul", {take_rows(out, table, detection_width(out.graph().head), top.indices), used});
}

}  // namespace

std::string write_nms(OnnxGraph& out, const OnnxCandidates& candidates) {
  const OnnxOptions& options = out.options();
  // Each box competes in its best class only.
  const OnnxWriter::Top best = out.top(candidates.scores, 2, 1);
  const std::string competing =
      out.op("ScatterElements", {zeros_like(out, candidates.scores), best.indices, best.values}, {{"axis", 2}});
  const std::string survivors =
      out.op("NonMaxSuppression", {without_extras(out, candidates.boxes), out.transpose(competing, {0, 2, 1}),
                                   out.integers({options.max_detections}), out.constant({{1}, {options.iou}}),
                                   out.constant({{1}, {options.confidence}})});
  // Survivors are one list of image, class and row for the whole batch. Putting their scores back in place gives each
  // image the same number of rows again.
  const std::string places = out.op("Gather", {survivors, out.integers({0, 2})}, {{"axis", 1}});
  const std::string kept =
      out.op("ScatterND", {zeros_like(out, best.values), places, out.op("GatherND", {best.values, places})});
  return best_survivors(out, join_detections(out, candidates.boxes, kept, out.cast(best.indices, OnnxType::f32)),
                        out.prediction_rows());
}

// ONNX's own NMS has no angles. This is Fast NMS (Bolya et al., 2019), in which any better box of its class that
// overlaps a box drops it. It needs a table of all pairs, so only the best rows take part.
std::string write_rotated_nms(OnnxGraph& out, const OnnxCandidates& candidates) {
  constexpr int kRowsPerDetection = 5;
  constexpr int kMostRows = 4096;
  const OnnxOptions& options = out.options();
  int count = std::min(kRowsPerDetection * options.max_detections, kMostRows);
  if (!options.dynamic) count = std::min(count, out.prediction_rows());
  const auto padded = [&](const std::string& table) {
    return with_enough_rows(out, table, out.prediction_rows(), count);
  };
  const OnnxWriter::Top best = out.top(padded(candidates.scores), 2, 1);
  const OnnxWriter::Top ranked = out.top(best.values, 1, count);
  const std::string boxes = take_rows(out, padded(candidates.boxes), box_width(out), ranked.indices);
  const std::string classes = out.cast(take_rows(out, best.indices, 1, ranked.indices), OnnxType::f32);

  HostTensor ranks{{1, count, 1}, std::vector<float>(count)};
  std::iota(ranks.values.begin(), ranks.values.end(), 0.F);
  const std::string competes =
      out.op("And", {write_pairs(out, "Greater", out.constant(std::move(ranks))), write_pairs(out, "Equal", classes)});
  const std::string beaten = out.op("And", {competes, write_rotated_overlaps(out, boxes, options.iou)});
  // This sums each row in the same way in every opset, which ReduceSum does not.
  const std::string defeats =
      out.op("MatMul", {out.cast(beaten, OnnxType::f32), out.constant({{count, 1}, std::vector<float>(count, 1)})});
  const std::string survives = out.op("And", {out.op("Less", {defeats, out.scalar(1)}),
                                              out.op("Greater", {ranked.values, out.scalar(options.confidence)})});
  const std::string kept = out.op("Mul", {ranked.values, out.cast(survives, OnnxType::f32)});
  return best_survivors(out, join_detections(out, boxes, kept, classes), count);
}

std::string write_most_confident(OnnxGraph& out, const OnnxCandidates& candidates) {
  const int classes = out.graph().head.classes;
  const int count = out.options().max_detections;
  const std::string boxes = with_enough_rows(out, candidates.boxes, out.prediction_rows(), count);
  const std::string scores = with_enough_rows(out, candidates.scores, out.prediction_rows(), count);
  if (classes == 1) {
    // Each row is one pair, and OpenCV would refuse to take the best of one class.
    const OnnxWriter::Top best = out.top(scores, 1, count);
    const std::string chosen = take_rows(out, boxes, box_width(out), best.indices);
    return join_detections(out, chosen, best.values, zeros_like(out, best.values));
  }
  // The best pairs of a row and a class are all within the best rows, which are far fewer to sort.
  const std::string best_rows = out.top(out.top(scores, 2, 1).values, 1, count).indices;
  const OnnxWriter::Top pairs = out.top(out.reshape(take_rows(out, scores, classes, best_rows), {0, -1, 1}), 1, count);
  const std::string divisor = out.scalar(static_cast<float>(classes), OnnxType::i64);
  const std::string rows = take_rows(out, best_rows, 1, out.op("Div", {pairs.indices, divisor}));
  const std::string chosen = take_rows(out, boxes, box_width(out), rows);
  return join_detections(out, chosen, pairs.values, out.cast(out.op("Mod", {pairs.indices, divisor}), OnnxType::f32));
}

}  // namespace yolamp::models
