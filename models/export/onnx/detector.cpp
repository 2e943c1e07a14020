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
  if (options.selects(head)) return {batch, options.max_detections, 6};
  if (head.type->exports_columns) return {batch, head.exported_width(), rows};
  return {batch, rows, head.exported_width()};
}

std::string write_output(OnnxGraph& out) {
  const Head& head = out.graph().head;
  out.enter(head.name);
  if (!out.options().selects(head)) return head.type->write_predictions(out);
  const OnnxCandidates candidates = head.type->write_candidates(out);
  out.enter("select");
  return out.options().nms ? write_nms(out, candidates) : write_most_confident(out, candidates);
}

}  // namespace

OnnxModel onnx_detector(const Graph& graph, const Weights& weights, const OnnxOptions& options) {
  require(!options.nms || graph.head.type->needs_nms, "NMS is exported only for a head that needs it");
  OnnxModel model{.opset = options.opset,
                  .input = {"images", options.type(), input_shape(options)},
                  .metadata = onnx_metadata(graph, weights, options)};
  OnnxGraph out(model, graph, weights.tensors, options);
  model.output = {"output0", options.type(), output_shape(out)};
  out.write_network(model.input.name);
  const std::string output = write_output(out);
  out.rename(options.half ? out.cast(output, OnnxType::f16) : output, model.output.name);
  return model;
}

}  // namespace yolamp::models
