#pragma once

#include "common/input_spec.h"
#include "models/export/onnx/model.h"
#include "models/graph/graph.h"
#include "models/weights/weights_file.h"

namespace yolamp::models {

// Resize and NonMaxSuppression as we use them came with opset 11.
constexpr int kMinOpset = 11;
constexpr int kMaxOpset = 22;
// It brought a scale for each channel to DequantizeLinear.
constexpr int kMinInt8Opset = 13;

// The names of the OnnxCandidates in a file that selects its detections.
constexpr std::string_view kCandidateBoxes = "boxes";
constexpr std::string_view kCandidateScores = "scores";

struct OnnxOptions {
  int batch = 1;
  InputSpec input = InputSpec::square(640);
  int opset = 12;
  bool half = false;
  bool dynamic = false;  // leaves the batch size, height and width open
  bool nms = false;      // only for a head that needs it
  float confidence = 0.25F;
  float iou = 0.45F;
  int max_detections = 300;
  bool int8 = false;  // the model is in fp32, and is quantized afterwards

  Shape images() const { return {batch, input.height, input.width, input.channels}; }
  OnnxType type() const { return half ? OnnxType::f16 : OnnxType::f32; }
  // Whether the output is detections rather than every prediction.
  bool selects(const Head& head) const { return nms || !head.type->needs_nms; }
};

// The width of a selected detection: its box, score and class, and then any extras.
inline int detection_width(const Head& head) { return 6 + head.extra_width; }
// Whether its box is two corners. An oriented box keeps its centre and size.
inline bool selects_corners(const Head& head) { return head.task.kind != TaskKind::obb; }

// From `images`, which is NCHW in [0, 1], to `output0` in the family's own layout (docs/export.md). Masks'
// prototypes are `output1`.
OnnxModel onnx_detector(const Graph& graph, const Weights& weights, const OnnxOptions& options);

}  // namespace yolamp::models
