#include "models/heads/segment.h"

#include <algorithm>
#include <cmath>

#include "kernels/mask_loss.h"
#include "models/heads/anchor_free_steps.h"
#include "models/ops/ops.h"

namespace yolamp::models {
namespace {

// Ultralytics' Proto. The prototypes have twice the height and width of `x`.
Value prototypes_from(const Scope& scope, Value x, int width, int count) {
  x = conv_bn_act(scope / "cv1", x, {.channels = width, .kernel = 3});
  x = transposed_convolution(scope / "upsample", x);
  x = conv_bn_act(scope / "cv2", x, {.channels = width, .kernel = 3});
  return conv_bn_act(scope / "cv3", x, {.channels = count});
}

// YOLO26 adds every coarser level to the finest.
Value sum_of_levels(const Scope& scope, std::span<const Value> inputs) {
  const Channels channels = scope.node(inputs[0]).channels;
  Value sum = inputs[0];
  for (int level = 1; level < std::ssize(inputs); ++level) {
    const double stride = scope.node(inputs[level]).stride;
    const double finer = scope.node(inputs[level - 1]).stride;
    if (stride != 2 * finer)
      scope.row.fail("each input of Segment26 needs twice the stride of the last, but {} follows {}.", stride, finer);
    const Value coarse = conv_bn_act(scope / "feat_refine" / (level - 1), inputs[level],
                                     {.channels = channels.count(), .runs = channels.runs});
    sum = add_upsampled(scope, sum, coarse, 1 << level);
  }
  return sum;
}

Value semantic_logits(const Scope& scope, Value x, int width) {
  for (int stage = 0; stage < 2; ++stage) x = conv_bn_act(scope / stage, x, {.channels = width, .kernel = 3});
  return linear(scope / 2, x, scope.graph.head.classes);
}

void add_prototypes(const Scope& head_scope, std::span<const Value> inputs, AnchorFreeAttributes& attributes) {
  const Scope scope = head_scope / "proto";
  const AnchorFreeOptions& options = attributes.options;
  const int width = options.prototype_width;
  Head& head = scope.graph.head;
  Value x = inputs[0];
  ++head.loss_terms;
  if (options.extras.as_yolo26) {
    const Value sum = sum_of_levels(scope, inputs);
    attributes.auxiliary = semantic_logits(scope / "semseg", sum, width).node;
    head.class_logits.push_back(attributes.auxiliary);
    ++head.loss_terms;
    x = conv_bn_act(scope / "feat_fuse", sum, {.channels = width, .kernel = 3});
  }
  const Value prototypes = prototypes_from(scope, x, width, options.extras.channels);
  head.prototypes = prototypes.node;
  head.task.mask_stride = static_cast<int>(scope.node(prototypes).stride);
}

// Writes the gradient of each level's coefficients, and optionally the prototypes'.
void run_mask_loss(const StepCall& call) {
  op::LossOperands operands = loss_operands(call);
  std::vector<op::AnchorFreeLevel>& levels = operands.head.levels;
  for (size_t i = 0; i < levels.size(); ++i) levels[i].grad_extras = call.write(i);
  call.backend.run(op::MaskLoss{operands, call.write(levels.size())});
}

// The term is the same in both branches, so the one that has its gradient also records it.
void run_semantic_loss(const StepCall& call) {
  op::LossOperands operands = loss_operands(call);
  operands.terms = call.binding.loss.record->pending;
  call.backend.run(op::SemanticLoss{operands, further_operand(call, 0), call.write(0)});
}

// A level may have no matched cell, so the self-check measures all of the gradients together.
constexpr StepType kMaskLoss{.name = "mask_loss", .run = run_mask_loss, .result_pools = 1};
constexpr StepType kSemanticLoss{.name = "semantic_loss", .run = run_semantic_loss, .averages_elements = true};

void require_whole_masks(const Scheduler& plan) {
  const Graph& graph = plan.graph();
  const Shape& images = plan.key().images;
  const Shape& masks = plan.shape(graph.head.prototypes);
  const int stride = graph.head.task.mask_stride;
  if (masks.h * stride == images.h && masks.w * stride == images.w) return;
  fail(ErrorKind::usage,
       "{}: at {}x{}, its masks have {}x{} pixels, which is not the image's size divided by {}. Check the padding of "
       "the layers before the head.",
       graph.name, images.w, images.h, masks.w, masks.h, stride);
}

// The one-to-one branch sends no gradient into the prototypes.
void schedule_mask_losses(Scheduler& plan, const AssignedBranch& branch) {
  require_whole_masks(plan);
  const Head& head = plan.graph().head;
  const bool trains_prototypes = plan.is_training() && branch.index == 0;
  std::vector<int> differentiated = branch.nodes.extras;
  if (trains_prototypes) differentiated.push_back(head.prototypes);
  branch.emit_loss(plan, kMaskLoss, differentiated);
  if (const int semantic = attributes_of(head).auxiliary; trains_prototypes && semantic >= 0)
    branch.emit_loss(plan, kSemanticLoss, {&semantic, 1}, {&semantic, 1});
}

constexpr TaskHead kSegmentHead{.complete = add_prototypes, .schedule_losses = schedule_mask_losses};

}  // namespace

AnchorFreeOptions segment_options(const HeadCall& call, bool as_yolo26) {
  const std::vector<Yaml>& arguments = call.scope.row.items()[3].items();
  if (arguments.size() > 3 || (arguments.size() > 1 && (arguments[1].is_list() || arguments[1].text() == "anchors"))) {
    call.scope.row.fail(
        "YOLOv5's Segment, which takes anchors, is not supported. Use an anchor-free model such as yolov8n-seg, whose "
        "Segment takes [nc, prototypes, channels].");
  }
  const auto argument = [&](size_t index, std::string_view what, int fallback) {
    return index < arguments.size() ? integer_in(arguments[index], what, 1, kMaxChannels) : fallback;
  };
  const ModelStyle& style = call.style;
  const double width = std::min(argument(2, "the number of channels", 256), style.max_channels) * style.width;
  return {.separable = call.separable,
          .task = &kSegmentHead,
          .extras = {.task = TaskKind::segment,
                     .channels = argument(1, "the number of prototypes", 32),
                     .as_yolo26 = as_yolo26},
          .prototype_width = round_up(static_cast<int>(std::ceil(width)), style.channel_multiple)};
}

bool is_in_semantic_branch(const Head& head, std::string_view parameter) {
  return parameter.starts_with(head.name + ".proto.semseg.");
}

}  // namespace yolamp::models
