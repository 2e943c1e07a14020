#pragma once

#include "models/export/onnx/graph.h"
#include "models/plan/execute.h"
#include "models/plan/scheduler.h"

// The pieces that several heads are made of.
namespace yolamp::models {

std::vector<View> values_of(Scheduler& plan, std::span<const int> nodes);
// A gradient for a loss to write, for each of the nodes. Outside training there are none.
std::vector<View> new_gradients(Scheduler& plan, std::span<const int> nodes);

// Emits the step that ends a batch's losses.
void schedule_loss_record(Scheduler& plan);
// Outside training, emits a step that reads the head's outputs and writes the predictions and any extras.
void schedule_decode(Scheduler& plan, const StepType& type);

float stride_of(const Graph& graph, int node);
std::vector<float>& bias_of(const Graph& graph, int node, NamedTensors& tensors);
// The priors assume an image of 640 pixels, whatever the size of the training images.
double cells_at_640(const Graph& graph, int node);

// The ONNX value of a node's logits, in fp32.
std::string onnx_logits(OnnxGraph& out, int node);

// The cell at (x, y) has the row (x + offset) * along_x + (y + offset) * along_y.
struct CellGrid {
  float offset;
  std::vector<float> along_x, along_y;
};

// A row for each cell of the node's map, in reading order. OpenCV 4.6 broadcasts only over the batch, so a model of a
// fixed size gets a constant that is written out in full, repeated along the `leading` axes.
std::string onnx_grid(OnnxGraph& out, int node, const CellGrid& grid, const Integers& leading = {});

}  // namespace yolamp::models
