#include "models/heads/anchor_free.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/heads/anchor_free_onnx.h"
#include "models/heads/anchor_free_steps.h"
#include "models/heads/parts.h"
#include "models/ops/ops.h"

namespace yolamp::models {
namespace {

// The one-to-one branch sends no gradient into the backbone.
HeadBranch add_branch(const Scope& scope, std::span<const Value> inputs, const AnchorFreeOptions& options,
                      bool one_to_one) {
  const BranchScope branch{scope, inputs, options, one_to_one};
  const int classes = scope.graph.head.classes;
  const int finest = branch.finest_channels();
  const int box_channels = std::max({16, finest / 4, 4 * options.bins});
  const int stated = options.class_channels.at(one_to_one ? 1 : 0);
  const int class_channels = stated > 0 ? stated : usual_class_channels(finest, classes);
  HeadBranch nodes;
  for (int level = 0; level < std::ssize(inputs); ++level) {
    nodes.boxes.push_back(branch.tower("cv2", level, box_channels, 4 * options.bins));
    nodes.scores.push_back(branch.tower("cv3", level, class_channels, classes, options.separable));
  }
  if (options.task != nullptr) options.task->add_towers(branch, nodes);
  return nodes;
}

// The prior is five objects a level. With one bin, each side starts two cells from the centre.
void initialize_anchor_free_head(const Graph& graph, NamedTensors& tensors) {
  const AnchorFreeAttributes& attributes = attributes_of(graph.head);
  for (const HeadBranch& branch : attributes.branches) {
    for (const int node : branch.boxes) std::ranges::fill(bias_of(graph, node, tensors), 2.F);
    for (const int node : branch.scores) {
      std::ranges::fill(bias_of(graph, node, tensors),
                        static_cast<float>(std::log(5 / cells_at_640(graph, node) / graph.head.classes)));
    }
  }
  // The one-to-one branch starts as a copy of the other, if they have one shape.
  if (attributes.options.class_channels[0] != attributes.options.class_channels[1]) return;
  for (const Parameter& parameter : graph.parameters) {
    std::string name = parameter.name;
    if (const size_t at = name.find(kOneToOnePrefix); at != std::string::npos)
      tensors.at(parameter.name) = tensors.at(name.erase(at, kOneToOnePrefix.size()));
  }
}

void anchor_free_case(const Scope& scope, std::span<const Value> inputs, const Head& like) {
  AnchorFreeOptions options = attributes_of(like).options;
  options.separable = true;
  options.class_channels = {};
  options.prototype_width = 16;
  add_anchor_free_head(scope, inputs, options);
}

constexpr HeadType anchor_free_type(bool needs_nms) {
  return {.schedule = schedule_anchor_free_head,
          .initialize = initialize_anchor_free_head,
          .needs_nms = needs_nms,
          .loss_is_smooth = false,
          .write_predictions = write_anchor_free_predictions,
          .write_candidates = write_anchor_free_candidates,
          .exports_columns = true,
          .check_case = anchor_free_case};
}

constexpr HeadType kAnchorFreeHead = anchor_free_type(true);
constexpr HeadType kEndToEndHead = anchor_free_type(false);

bool is_in_towers(const Head& head, std::string_view towers, std::string_view parameter) {
  return parameter.starts_with(fmt::format("{}.{}.", head.name, towers)) ||
         parameter.starts_with(fmt::format("{}.{}{}.", head.name, kOneToOnePrefix, towers));
}

void predict_from(size_t branch, Head& head) {
  auto& attributes = std::any_cast<AnchorFreeAttributes&>(head.attributes);
  attributes.predicting = branch;
  head.outputs = attributes.predicting_branch().logits();
  if (head.prototypes >= 0) head.outputs.push_back(head.prototypes);
  head.levels = attributes.predicting_branch().scores;
}

}  // namespace

std::vector<int> HeadBranch::logits() const {
  std::vector<int> nodes;
  for (size_t level = 0; level < boxes.size(); ++level) {
    nodes.insert(nodes.end(), {boxes[level], scores[level]});
    if (!extras.empty()) nodes.push_back(extras[level]);
  }
  return nodes;
}

Scope BranchScope::part(const std::string& name, int level) const {
  return scope / (std::string(one_to_one ? kOneToOnePrefix : "") + name) / level;
}

Value BranchScope::stages(const std::string& name, int level, int width, bool separable) const {
  Value x = inputs[level];
  for (int index = 0; index < 2; ++index) {
    const Scope stage = part(name, level) / index;
    const bool detached = one_to_one && index == 0;
    if (separable) {
      const int channels = scope.channels(x);
      x = conv_bn_act(stage / 0, x, {.channels = channels, .kernel = 3, .groups = channels, .detached = detached});
      x = conv_bn_act(stage / 1, x, {.channels = width});
    } else {
      x = conv_bn_act(stage, x, {.channels = width, .kernel = 3, .detached = detached});
    }
  }
  return x;
}

int BranchScope::tower(const std::string& name, int level, int width, int outputs, bool separable) const {
  return linear(part(name, level) / 2, stages(name, level, width, separable), outputs).node;
}

void add_extra_towers(const BranchScope& branch, HeadBranch& nodes) {
  const int outputs = branch.options.extras.channels;
  for (int level = 0; level < std::ssize(branch.inputs); ++level)
    nodes.extras.push_back(branch.tower("cv4", level, std::max(branch.finest_channels() / 4, outputs), outputs));
}

const AnchorFreeAttributes& attributes_of(const Head& head) {
  return std::any_cast<const AnchorFreeAttributes&>(head.attributes);
}

void add_anchor_free_head(const Scope& scope, std::span<const Value> inputs, const AnchorFreeOptions& options) {
  AnchorFreeAttributes attributes{options, {add_branch(scope, inputs, options, false)}};
  if (options.end_to_end) attributes.branches.push_back(add_branch(scope, inputs, options, true));

  Head& head = scope.graph.head;
  head.type = options.end_to_end ? &kEndToEndHead : &kAnchorFreeHead;
  head.kind = options.end_to_end ? HeadKind::end_to_end : HeadKind::anchor_free;
  head.task.kind = options.extras.task;
  head.extra_width = options.extras.channels;
  if (options.task != nullptr) options.task->complete(scope, inputs, attributes);
  for (size_t level = 0; level < inputs.size(); ++level) {
    for (const HeadBranch& branch : attributes.branches) head.class_logits.push_back(branch.scores[level]);
  }
  head.attributes = std::move(attributes);
  predict_from(options.end_to_end ? 1 : 0, head);
  if (options.bins == 1) return;
  // PyTorch's model keeps each bin's distance, 0, 1, 2, ..., among its weights.
  HostTensor distances{{1, options.bins, 1, 1}, std::vector<float>(options.bins)};
  std::iota(distances.values.begin(), distances.values.end(), 0.F);
  head.tensors.push_back({head.name + ".dfl.conv.weight", std::move(distances), true});
}

int usual_class_channels(int finest_channels, int classes) { return std::max(finest_channels, std::min(classes, 100)); }

bool is_in_class_branch(const Head& head, std::string_view parameter) { return is_in_towers(head, "cv3", parameter); }

bool serves_task_alone(const Head& head, std::string_view parameter) {
  return head.task.kind != TaskKind::detect && parameter.starts_with(head.name + ".") &&
         !is_in_towers(head, "cv2", parameter) && !is_in_towers(head, "cv3", parameter);
}

void use_one_to_many_branch(Graph& graph) {
  Head& head = graph.head;
  if (head.type != &kEndToEndHead) return;
  head.type = &kAnchorFreeHead;
  head.loss_outputs = head.outputs;
  predict_from(0, head);
}

}  // namespace yolamp::models
