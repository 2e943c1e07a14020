#include "models/heads/parts.h"

#include <cmath>
#include <numeric>

namespace yolamp::models {

int Head::rows(std::span<const Shape> shapes) const {
  int total = 0;
  for (const int level : levels) total += rows_per_cell * shapes[level].h * shapes[level].w;
  return total;
}

int Head::row_width() const { return kernels::kFirstClass + classes; }

void schedule_loss_record(Scheduler& plan) {
  static constexpr StepType kRecordLoss{
      "record_loss", [](const StepCall& call) {
        call.backend.run(op::RecordLoss{call.binding.loss.record, call.binding.loss.peers});
      }};
  plan.emit(kRecordLoss, plan.graph().head.levels.back(), {}, {});
}

std::vector<View> values_of(Scheduler& plan, std::span<const int> nodes) {
  std::vector<View> views;
  views.reserve(nodes.size());
  for (const int node : nodes) views.push_back(plan.value(node).home);
  return views;
}

std::vector<View> new_gradients(Scheduler& plan, std::span<const int> nodes) {
  std::vector<View> views;
  if (!plan.is_training()) return views;
  for (const int node : nodes) views.push_back(plan.new_gradient(node));
  return views;
}

void schedule_decode(Scheduler& plan, const StepType& type) {
  if (plan.is_training()) return;
  const Head& head = plan.graph().head;
  const auto table = [&](int width) {
    return plan.new_slot(
        {{plan.key().images.n, 1, head.rows(plan.shapes()), width}, DType::f32, Slot::Content::predictions});
  };
  std::vector<View> tables{table(head.row_width())};
  if (head.extra_width > 0) tables.push_back(table(head.extra_width));
  plan.emit(type, head.levels.back(), values_of(plan, head.outputs), tables);
  for (const View written : tables) plan.add_output(written);
  if (head.prototypes >= 0) plan.add_output(plan.value(head.prototypes).home);
}

float stride_of(const Graph& graph, int node) { return static_cast<float>(graph.nodes[node].stride); }

std::vector<float>& bias_of(const Graph& graph, int node, NamedTensors& tensors) {
  return tensors.at(graph.parameters.at(graph.parameter_of(node, ParameterRole::bias)).name).values;
}

double cells_at_640(const Graph& graph, int node) { return std::pow(640 / graph.nodes[node].stride, 2); }

std::string onnx_logits(OnnxGraph& out, int node) {
  return out.options().half ? out.cast(out.value(node), OnnxType::f32) : out.value(node);
}

std::string onnx_grid(OnnxGraph& out, int node, const CellGrid& grid, const Integers& leading) {
  const auto width = std::ssize(grid.along_x);
  if (out.options().dynamic) {
    const std::string shape = out.op("Shape", {out.value(node)});
    const auto term = [&](int axis, const Integers& layout, const std::vector<float>& along) {
      const std::string size = out.op("Gather", {shape, out.scalar(static_cast<float>(axis), OnnxType::i64)});
      const std::string range = out.op("Range", {out.scalar(0, OnnxType::i64), size, out.scalar(1, OnnxType::i64)});
      const std::string places = out.op("Add", {out.cast(range, OnnxType::f32), out.scalar(grid.offset)});
      return out.op("Mul", {out.reshape(places, layout), out.constant({{width}, along})});
    };
    return out.reshape(out.op("Add", {term(3, {1, -1, 1}, grid.along_x), term(2, {-1, 1, 1}, grid.along_y)}),
                       {-1, width});
  }
  const Shape& map = out.shape(node);
  HostTensor rows{leading, {}};
  rows.shape.push_back(map.h * map.w);
  const int64_t count = std::accumulate(rows.shape.begin(), rows.shape.end(), int64_t{1}, std::multiplies());
  rows.shape.push_back(width);
  for (int64_t row = 0; row < count; ++row) {
    const int64_t line = row / map.w % map.h;
    const float x = static_cast<float>(row % map.w) + grid.offset;
    const float y = static_cast<float>(line) + grid.offset;
    for (int i = 0; i < width; ++i) rows.values.push_back(x * grid.along_x[i] + y * grid.along_y[i]);
  }
  return out.constant(std::move(rows));
}

}  // namespace yolamp::models
