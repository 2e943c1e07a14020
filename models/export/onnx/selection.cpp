// From every prediction to a fixed number of detections, with no loop over the batch.
#include "models/export/onnx/selection.h"

namespace yolamp::models {
namespace {

std::string zeros_like(OnnxWriter& out, const std::string& x) { return out.op("Mul", {x, out.scalar(0)}); }

// The rows of `table`, which is (batch, rows, width), that `indices` names as (batch, count, 1).
std::string take_rows(OnnxWriter& out, const std::string& table, int width, const std::string& indices) {
  return out.op("GatherElements", {table, out.op("Expand", {indices, out.integers({1, 1, width})})}, {{"axis", 1}});
}

// A small image has few rows. TopK fails on fewer than it is asked for, and in OpenCV also on just as many.
std::string with_enough_rows(OnnxGraph& out, const std::string& table) {
  const int wanted = out.options().max_detections;
  if (!out.options().dynamic && out.prediction_rows() > wanted) return table;
  return out.op("Pad", {table, out.integers({0, 0, 0, 0, wanted, 0})});
}

}  // namespace

std::string write_nms(OnnxGraph& out, const OnnxCandidates& candidates) {
  const OnnxOptions& options = out.options();
  // Each box competes in its best class only.
  const OnnxWriter::Top best = out.top(candidates.scores, 2, 1);
  const std::string competing =
      out.op("ScatterElements", {zeros_like(out, candidates.scores), best.indices, best.values}, {{"axis", 2}});
  const std::string survivors =
      out.op("NonMaxSuppression",
             {candidates.boxes, out.transpose(competing, {0, 2, 1}), out.integers({options.max_detections}),
              out.constant({{1}, {options.iou}}), out.constant({{1}, {options.confidence}})});
  // Survivors are one list of image, class and row for the whole batch. Putting their scores back in place gives each
  // image the same number of rows again.
  const std::string places = out.op("Gather", {survivors, out.integers({0, 2})}, {{"axis", 1}});
  const std::string kept =
      out.op("ScatterND", {zeros_like(out, best.values), places, out.op("GatherND", {best.values, places})});
  const std::string table =
      with_enough_rows(out, out.concat({candidates.boxes, kept, out.cast(best.indices, OnnxType::f32)}, 2));
  const OnnxWriter::Top top = out.top(out.slice(table, 2, 4, 5), 1, options.max_detections);
  const std::string used = out.cast(out.op("Greater", {top.values, out.scalar(0)}), OnnxType::f32);
  return out.op("Mul", {take_rows(out, table, 6, top.indices), used});
}

std::string write_most_confident(OnnxGraph& out, const OnnxCandidates& candidates) {
  const int classes = out.graph().head.classes;
  const int count = out.options().max_detections;
  const std::string boxes = with_enough_rows(out, candidates.boxes);
  const std::string scores = with_enough_rows(out, candidates.scores);
  if (classes == 1) {
    // Each row is one pair, and OpenCV would refuse to take the best of one class.
    const OnnxWriter::Top best = out.top(scores, 1, count);
    return out.concat({take_rows(out, boxes, 4, best.indices), best.values, zeros_like(out, best.values)}, 2);
  }
  // The best pairs of a row and a class are all within the best rows, which are far fewer to sort.
  const std::string best_rows = out.top(out.top(scores, 2, 1).values, 1, count).indices;
  const OnnxWriter::Top pairs = out.top(out.reshape(take_rows(out, scores, classes, best_rows), {0, -1, 1}), 1, count);
  const std::string divisor = out.scalar(static_cast<float>(classes), OnnxType::i64);
  const std::string rows = take_rows(out, best_rows, 1, out.op("Div", {pairs.indices, divisor}));
  return out.concat(
      {take_rows(out, boxes, 4, rows), pairs.values, out.cast(out.op("Mod", {pairs.indices, divisor}), OnnxType::f32)},
      2);
}

}  // namespace yolamp::models
