#pragma once

#include <any>
#include <span>
#include <string>
#include <vector>

#include "common/task.h"
#include "kernels/math/loss.h"
#include "kernels/tensor.h"
#include "models/weights/host_tensor.h"

namespace yolamp::models {

struct Graph;     // models/graph/graph.h
struct Scope;     // models/graph/builder.h
struct Value;     // models/graph/builder.h
class Scheduler;  // models/plan/scheduler.h
class OnnxGraph;  // models/export/onnx/graph.h
struct Head;

enum class HeadKind {
  anchor_based,  // YOLOv5
  anchor_free,   // YOLOv5u, YOLOv8, YOLOv9 and YOLO11
  end_to_end,    // YOLOv10 and YOLO26: anchor-free, with a one-to-one branch that needs no NMS
};

// The names of the ONNX values that NMS or top-k selects from.
struct OnnxCandidates {
  std::string boxes;   // (batch, rows, 4 + extras): x1, y1, x2, y2 or an oriented box's centre and size, then extras
  std::string scores;  // (batch, rows, classes), with the objectness multiplied in
};

// All that the rest of the code knows of a kind of head. Each head's file fills in one of these.
struct HeadType {
  // Emits the loss, and outside training the decoding of the logits into the schedule's outputs.
  void (*schedule)(Scheduler& plan) = nullptr;
  // Sets what must differ from PyTorch's default initialisation, such as the biases' priors.
  void (*initialize)(const Graph& graph, NamedTensors& tensors) = nullptr;
  bool needs_nms = true;
  // False if the predictions decide which cells a target gets, so that mere rounding can make the loss jump.
  bool loss_is_smooth = true;

  // Each decodes the logits in fp32. The first gives every prediction, in the layout that the two flags describe.
  std::string (*write_predictions)(OnnxGraph& out) = nullptr;
  OnnxCandidates (*write_candidates)(OnnxGraph& out) = nullptr;
  bool exports_objectness = false;  // it lies between the box and the classes
  bool exports_columns = false;     // the layout is (batch, values, rows), and not (batch, rows, values)

  // Adds a small head with the settings of `like`, on which a GPU is compared with the CPU.
  void (*check_case)(const Scope& scope, std::span<const Value> inputs, const Head& like) = nullptr;
};

// A tensor of the state dict that the optimizer does not change, such as the anchors.
struct HeadTensor {
  std::string name;
  HostTensor initial;
  bool is_constant = false;  // the architecture fixes its values, so they are never read from a file
};

// The last layer of a model.
struct Head {
  const HeadType* type = nullptr;
  HeadKind kind = HeadKind::anchor_based;
  std::string name;  // "model.24"
  int classes = 0;
  TaskSpec task;
  int loss_terms = kernels::kDetectionTerms;

  std::vector<int> outputs;       // the nodes that predictions are decoded from
  std::vector<int> levels;        // of those, the one that holds the class logits at each stride
  int rows_per_cell = 1;          // of predictions
  std::vector<int> loss_outputs;  // the nodes that validation's loss reads, if they are not the outputs
  int extra_width = 0;            // what a prediction has besides its row: an angle, mask coefficients or keypoints
  int prototypes = -1;            // the node of the masks' prototypes, which is the last of the outputs

  // These let a class's weights carry over to a model with other classes.
  std::vector<int> class_logits;  // every node that has a channel for each class, in any branch
  int first_class_channel = 0;    // among the channels of one prediction

  std::vector<HeadTensor> tensors;
  std::any attributes;  // a struct that the head defines

  // The number of predictions for one image, given the shape of each node.
  int rows(std::span<const Shape> shapes) const;
  // A row of predictions is the box's centre and size in pixels, the objectness, and each class's probability.
  int row_width() const;
  // The width of a row in an export that has every prediction.
  int exported_width() const { return row_width() - (type->exports_objectness ? 0 : 1) + extra_width; }
};

}  // namespace yolamp::models
