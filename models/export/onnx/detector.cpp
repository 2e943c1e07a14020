#include "models/export/onnx/detector.h"

#include "common/error.h"
#include "models/export/onnx/metadata.h"
#include "models/export/onnx/selection.h"

namespace yolamp::models {
namespace {

OnnxDimension dimension(const OnnxOptions& options, const std::string& name, int size) {
  return options.dynamic ? OnnxDimension(name) : OnnxDimension(size);
}

std::vector<OnnxDimension> input_shape(const OnnxOptions& options) {
  return {dimension(options, "batch", options.batch), options.input.channels,
          dimension(options, "height", options.input.height), dimension(options, "width", options.input.width)};
}

std::vector<OnnxDimension> output_shape(const OnnxGraph& out) {
  const OnnxOptions& options = out.options();
  const Head& head = out.graph().head;
  const OnnxDimension batch = dimension(options, "batch", options.batch);
  const OnnxDimension rows = dimension(options, "anchors", out.prediction_rows());
  if (options.selects(head)) return {batch, options.max_detections, detection_width(head)};
  if (head.type->exports_columns) return {batch, head.exported_width(), rows};
  return {batch, rows, head.exported_width()};
}

std::vector<OnnxDimension> prototypes_shape(const OnnxGraph& out) {
  const OnnxOptions& options = out.options();
  const Head& head = out.graph().head;
  const Shape& map = out.shape(head.prototypes);
  return {dimension(options, "batch", options.batch), head.extra_width, dimension(options, "mask_height", map.h),
          dimension(options, "mask_width", map.w)};
}

std::string write_output(OnnxGraph& out) {
  const Head& head = out.graph().head;
  out.enter(head.name);
  if (!out.options().selects(head)) return head.type->write_predictions(out);
  const OnnxCandidates candidates = head.type->write_candidates(out);
  out.enter("select");
  if (!out.options().nms) return write_most_confident(out, candidates);
  return head.task.kind == TaskKind::obb ? write_rotated_nms(out, candidates) : write_nms(out, candidates);
}

}  // namespace

OnnxModel onnx_detector(const Graph& graph, const Weights& weights, const OnnxOptions& options) {
  require(!options.nms || graph.head.type->needs_nms, "NMS is exported only for a head that needs it");
  OnnxModel model{.opset = options.opset,
                  .input = {"images", options.type(), input_shape(options)},
                  .metadata = onnx_metadata(graph, weights, options)};
  OnnxGraph out(model, graph, weights.tensors, options);
  model.outputs.push_back({"output0", options.type(), output_shape(out)});
  out.write_network(model.input.name);
  const std::string output = write_output(out);
  out.rename(options.half ? out.cast(output, OnnxType::f16) : output, model.outputs[0].name);
  if (graph.head.prototypes >= 0) {
    model.outputs.push_back(
        {out.rename(out.value(graph.head.prototypes), "output1"), options.type(), prototypes_shape(out)});
  }
  return model;
}

}  // namespace yolamp::models
