#include "models/heads/anchor_based.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/heads/parts.h"
#include "models/ops/ops.h"

namespace yolamp::models {
namespace {

using kernels::AnchorSize;
using kernels::kFirstClass;
using kernels::kObjectness;

constexpr std::string_view kAnchorsSuffix = ".anchors";

struct AnchorAttributes {
  bool guessed;
};

const std::string& anchors_name(const Graph& graph) { return graph.head.tensors.front().name; }

float anchor_stride(const Graph& graph, size_t anchor) {
  return stride_of(graph, graph.head.levels[anchor / graph.head.rows_per_cell]);
}

HostTensor anchors_in_cells(const Graph& graph, std::span<const AnchorSize> anchors) {
  HostTensor tensor{{std::ssize(graph.head.levels), graph.head.rows_per_cell, 2}, {}};
  for (size_t i = 0; i < anchors.size(); ++i) {
    tensor.values.push_back(anchors[i].w / anchor_stride(graph, i));
    tensor.values.push_back(anchors[i].h / anchor_stride(graph, i));
  }
  return tensor;
}

// Squares from 1.5 to 6 cells wide.
std::vector<AnchorSize> guess_anchors(const Graph& graph) {
  const int count = graph.head.rows_per_cell;
  std::vector<AnchorSize> anchors;
  for (const int level : graph.head.levels) {
    for (int i = 0; i < count; ++i) {
      const auto side = static_cast<float>(graph.nodes[level].stride * 1.5 * std::pow(4, (i + 0.5) / count));
      anchors.push_back({side, side});
    }
  }
  return anchors;
}

// Rows whose anchors shrink as the stride grows are taken to be listed the wrong way round.
std::vector<AnchorSize> ordered_with_strides(const Graph& graph, std::vector<AnchorSize> anchors) {
  const Head& head = graph.head;
  const auto area = [&](size_t level) {
    const auto row = std::span(anchors).subspan(level * head.rows_per_cell, head.rows_per_cell);
    return std::accumulate(row.begin(), row.end(), 0.0, [](double sum, AnchorSize a) { return sum + a.w * a.h; });
  };
  const double growth = graph.nodes[head.levels.back()].stride - graph.nodes[head.levels.front()].stride;
  if ((area(head.levels.size() - 1) - area(0)) * growth >= 0) return anchors;
  std::ranges::stable_sort(anchors, {}, [](AnchorSize a) { return a.w * a.h; });
  return in_level_order(graph, anchors);
}

// The priors are eight objects a level, and classes that are equally likely.
void initialize_anchor_head(const Graph& graph, NamedTensors& tensors) {
  const int classes = graph.head.classes;
  for (const int level : graph.head.levels) {
    std::vector<float>& bias = bias_of(graph, level, tensors);
    for (size_t i = 0; i < bias.size(); ++i) {
      const size_t row = i % (kFirstClass + classes);
      if (row == kObjectness) bias[i] += static_cast<float>(std::log(8 / cells_at_640(graph, level)));
      if (row >= kFirstClass) bias[i] += static_cast<float>(std::log(0.6 / (classes - 0.99999)));
    }
  }
}

// Coarser levels have fewer cells, so each of their cells would otherwise weigh far more.
float objectness_balance(size_t level, size_t levels) {
  constexpr std::array kOfThree{4.F, 1.F, 0.4F};
  constexpr std::array kOfOthers{4.F, 1.F, 0.25F, 0.06F, 0.02F};
  return levels == 3 ? kOfThree.at(level) : kOfOthers.at(std::min(level, kOfOthers.size() - 1));
}

op::AnchorHead anchor_operands(const StepCall& call, bool with_gradients) {
  const Head& head = call.graph().head;
  op::AnchorHead operands{.anchors_per_level = head.rows_per_cell, .classes = head.classes};
  const auto* anchors = reinterpret_cast<const AnchorSize*>(call.binding.parameters.head_tensors.front().data());
  for (size_t i = 0; i < head.levels.size(); ++i) {
    operands.levels.push_back({call.read(i), with_gradients ? call.write(i) : Tensor{},
                               anchors + i * head.rows_per_cell, stride_of(call.graph(), head.levels[i]),
                               objectness_balance(i, head.levels.size())});
  }
  return operands;
}

void run_anchor_loss(const StepCall& call) {
  const LossBinding& loss = call.binding.loss;
  call.backend.run(op::AnchorLoss{anchor_operands(call, true), call.binding.targets, loss.settings, loss.scale,
                                  loss.record->pending, loss.peers});
}

void run_anchor_decode(const StepCall& call) {
  call.backend.run(op::AnchorDecode{anchor_operands(call, false), static_cast<float*>(call.write(0).data)});
}

constexpr StepType kAnchorLoss{"loss", run_anchor_loss};
constexpr StepType kAnchorDecode{.name = "decode", .run = run_anchor_decode, .has_aligned_channels = false};

void schedule_anchor_head(Scheduler& plan) {
  const std::vector<int>& levels = plan.graph().head.levels;
  if (plan.key().mode != Mode::inference) {
    plan.emit(kAnchorLoss, levels.back(), values_of(plan, levels), new_gradients(plan, levels));
    schedule_loss_record(plan);
  }
  schedule_decode(plan, kAnchorDecode);
}

// The size that a sigmoid of 1 stands for, which is four times the anchor.
std::string write_largest_sizes(OnnxGraph& out, int node, std::span<const AnchorSize> anchors) {
  const int cells = out.options().dynamic ? 1 : out.shape(node).h * out.shape(node).w;
  HostTensor sizes{{std::ssize(anchors), cells, 2}, {}};
  for (const AnchorSize anchor : anchors) {
    for (int cell = 0; cell < cells; ++cell) sizes.values.insert(sizes.values.end(), {4 * anchor.w, 4 * anchor.h});
  }
  return out.constant(std::move(sizes));
}

std::string write_anchor_predictions(OnnxGraph& out) {
  const Head& head = out.graph().head;
  const int width = head.row_width();
  const int count = head.rows_per_cell;
  const std::vector<AnchorSize> anchors = anchors_of(out.graph(), out.tensors());
  std::vector<std::string> levels;
  for (const int node : head.levels) {
    const float stride = stride_of(out.graph(), node);
    // This is (batch, anchors, cells, width).
    const std::string p =
        out.op("Sigmoid", {out.transpose(out.reshape(onnx_logits(out, node), {0, count, width, -1}), {0, 1, 3, 2})});
    const std::string shift = out.op("Mul", {out.slice(p, 3, 0, 2), out.scalar(2 * stride)});
    const std::string centre = out.op("Add", {shift, onnx_grid(out, node, {-0.5, {stride, 0}, {0, stride}}, {count})});
    const std::string root = out.slice(p, 3, 2, 4);
    const std::string square = out.op("Mul", {root, root});
    const std::string size = out.op(
        "Mul", {square, write_largest_sizes(out, node, std::span(anchors).subspan(levels.size() * count, count))});
    levels.push_back(out.reshape(out.concat({centre, size, out.slice(p, 3, 4, width)}, 3), {0, -1, width}));
  }
  return out.concat(levels, 1);
}

OnnxCandidates write_anchor_candidates(OnnxGraph& out) {
  const std::string rows = write_anchor_predictions(out);
  const HostTensor to_corners{{4, 4}, {1, 0, 1, 0, 0, 1, 0, 1, -0.5, 0, 0.5, 0, 0, -0.5, 0, 0.5}};
  const int width = out.graph().head.row_width();
  return {
      out.rename(out.op("MatMul", {out.slice(rows, 2, 0, 4), out.constant(to_corners)}), kCandidateBoxes),
      out.rename(out.op("Mul", {out.slice(rows, 2, kFirstClass, width), out.slice(rows, 2, kObjectness, kFirstClass)}),
                 kCandidateScores)};
}

constexpr HeadType kAnchorHead{
    .schedule = schedule_anchor_head,
    .initialize = initialize_anchor_head,
    .write_predictions = write_anchor_predictions,
    .write_candidates = write_anchor_candidates,
    .exports_objectness = true,
    .check_case =
        [](const Scope& scope, std::span<const Value> inputs, const Head& /*like*/) {
          add_anchor_head(scope, inputs, {2, {{2, 3}, {5, 4}, {7, 9}, {16, 14}}});
        },
};

}  // namespace

void add_anchor_head(const Scope& scope, std::span<const Value> inputs, const AnchorOptions& options) {
  Head& head = scope.graph.head;
  head.type = &kAnchorHead;
  head.kind = HeadKind::anchor_based;
  head.rows_per_cell = options.per_level;
  head.first_class_channel = kFirstClass;
  head.attributes = AnchorAttributes{options.sizes.empty()};
  const auto channels = static_cast<int>(std::min<int64_t>(int64_t{options.per_level} * head.row_width(), 1 << 30));
  for (const Value input : inputs)
    head.levels.push_back(linear(scope / "m" / static_cast<int>(head.levels.size()), input, channels).node);
  head.outputs = head.class_logits = head.levels;
  const std::vector<AnchorSize> sizes =
      ordered_with_strides(scope.graph, options.sizes.empty() ? guess_anchors(scope.graph) : options.sizes);
  head.tensors.push_back({head.name + std::string(kAnchorsSuffix), anchors_in_cells(scope.graph, sizes)});
}

AnchorOptions read_anchors(const Yaml& anchors, size_t levels) {
  if (!anchors.is_list()) return {integer_in(anchors, "the number of anchors", 1, 64)};
  if (anchors.items().size() != levels)
    anchors.fail("there are {} rows of anchors, but Detect has {} inputs.", anchors.items().size(), levels);
  const size_t width = anchors.items().front().items().size();
  AnchorOptions options{static_cast<int>(width / 2)};
  for (const Yaml& row : anchors.items()) {
    if (width == 0 || width % 2 != 0 || row.items().size() != width) {
      row.fail("each row of anchors needs the same number of width, height pairs, and this has {} numbers.",
               row.items().size());
    }
    for (size_t i = 0; i < width; i += 2) {
      const AnchorSize anchor{static_cast<float>(row.items()[i].number()),
                              static_cast<float>(row.items()[i + 1].number())};
      if (anchor.w <= 0 || anchor.h <= 0) row.fail("an anchor's sides must be above 0.");
      options.sizes.push_back(anchor);
    }
  }
  return options;
}

bool has_anchors(const Head& head) { return head.type == &kAnchorHead; }

bool anchors_are_guessed(const Head& head) {
  return has_anchors(head) && std::any_cast<AnchorAttributes>(head.attributes).guessed;
}

std::vector<AnchorSize> anchors_of(const Graph& graph, const NamedTensors& tensors) {
  const std::vector<float>& cells = tensors.at(anchors_name(graph)).values;
  std::vector<AnchorSize> anchors(cells.size() / 2);
  for (size_t i = 0; i < anchors.size(); ++i)
    anchors[i] = {cells[2 * i] * anchor_stride(graph, i), cells[2 * i + 1] * anchor_stride(graph, i)};
  return anchors;
}

void set_anchors(const Graph& graph, std::span<const AnchorSize> anchors, NamedTensors& tensors) {
  tensors[anchors_name(graph)] = anchors_in_cells(graph, anchors);
}

std::vector<AnchorSize> in_level_order(const Graph& graph, std::vector<AnchorSize> anchors) {
  const Head& head = graph.head;
  std::vector<int> by_stride(head.levels.size());
  std::iota(by_stride.begin(), by_stride.end(), 0);
  std::ranges::stable_sort(by_stride, {}, [&](int level) { return graph.nodes[head.levels[level]].stride; });
  const std::vector<AnchorSize> sorted = anchors;
  const size_t count = head.rows_per_cell;
  for (size_t i = 0; i < sorted.size(); ++i) anchors[by_stride[i / count] * count + i % count] = sorted[i];
  return anchors;
}

int anchors_per_level_in(const NamedTensors& tensors) {
  int count = 0;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(kAnchorsSuffix) && tensor.shape.size() == 3) count = static_cast<int>(tensor.shape[1]);
  }
  return count;
}

bool take_anchors(const NamedTensors& source, const Graph& graph, NamedTensors& tensors) {
  HostTensor& anchors = tensors.at(anchors_name(graph));
  const auto found = source.find(anchors_name(graph));
  if (found == source.end() || found->second.shape != anchors.shape) return false;
  if (std::ranges::min(found->second.values) <= 0) return false;
  anchors = found->second;
  return true;
}

}  // namespace yolamp::models
