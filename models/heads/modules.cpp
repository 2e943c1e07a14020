#include "models/heads/modules.h"

#include <algorithm>
#include <array>

#include "models/heads/anchor_based.h"
#include "models/heads/anchor_free.h"
#include "models/heads/pose.h"
#include "models/heads/segment.h"

namespace yolamp::models {
namespace {

const std::vector<Yaml>& arguments_of(const Yaml& row) { return row.items()[3].items(); }

// An argument that is the name of a key stands for that key's value.
const Yaml& head_argument(const HeadCall& call, size_t index, std::string_view key) {
  const Yaml& given = arguments_of(call.scope.row)[index];
  return given.is_scalar() && given.text() == key ? call.root.at(key) : given;
}

// The YAML's keys override `options`.
void build_anchor_free(const HeadCall& call, AnchorFreeOptions options) {
  constexpr int kMaxBins = 64;
  if (const Yaml* bins = call.root.find("reg_max")) options.bins = integer_in(*bins, "reg_max", 1, kMaxBins);
  if (const Yaml* separable = call.root.find("separable_head")) options.separable = separable->boolean();
  if (const Yaml* end_to_end = call.root.find("end2end")) options.end_to_end = end_to_end->boolean();
  if (const Yaml* widths = call.root.find("class_channels")) {
    if (widths->is_list() && widths->items().size() != 2)
      widths->fail("class_channels is a number, or one for each of the two branches of an end-to-end head.");
    for (size_t branch = 0; branch < 2; ++branch) {
      options.class_channels.at(branch) =
          integer_in(widths->is_list() ? widths->items()[branch] : *widths, "class_channels", 1, kMaxChannels);
    }
  }
  add_anchor_free_head(call.scope, call.inputs, options);
}

void build_detect(const HeadCall& call) {
  if (is_ultralytics_schema(call.scope.row)) {
    build_anchor_free(call, {.separable = call.separable});
    return;
  }
  AnchorOptions anchors = read_anchors(head_argument(call, 1, "anchors"), call.inputs.size());
  if (const int wanted = call.options.anchors_per_level; wanted > 0 && wanted != anchors.per_level) anchors = {wanted};
  add_anchor_head(call.scope, call.inputs, anchors);
}

void build_v10_detect(const HeadCall& call) { build_anchor_free(call, {.separable = true, .end_to_end = true}); }

template <bool kAsYolo26>
void build_oriented(const HeadCall& call) {
  if (const std::vector<Yaml>& arguments = arguments_of(call.scope.row); arguments.size() > 1)
    integer_in(arguments[1], "the number of angles", 1, 1);
  build_anchor_free(call, {.separable = call.separable,
                           .task = &kOrientedHead,
                           .extras = {.task = TaskKind::obb, .channels = 1, .as_yolo26 = kAsYolo26}});
}

template <bool kAsYolo26>
void build_segment(const HeadCall& call) {
  build_anchor_free(call, segment_options(call, kAsYolo26));
}

// A data set's keypoints arrive as the YAML's key, so that overrides a shape in the row.
template <bool kAsYolo26>
void build_pose(const HeadCall& call) {
  const bool in_row = call.root.find("kpt_shape") == nullptr && arguments_of(call.scope.row).size() > 1;
  const Yaml& shape = in_row ? head_argument(call, 1, "kpt_shape") : call.root.at("kpt_shape");
  build_anchor_free(call, {.separable = call.separable,
                           .task = kAsYolo26 ? &pose26_head : &pose_head,
                           .extras = keypoint_extras(shape, kAsYolo26)});
}

constexpr std::array kHeadModules{
    HeadModule{"Detect", build_detect, "DFL", TaskKind::detect, 2, "[nc, anchors], or [nc] for the anchor-free head"},
    HeadModule{"v10Detect", build_v10_detect, "DFL", TaskKind::detect, 1, "[nc] alone"},
    HeadModule{"OBB", build_oriented<false>, "DFL", TaskKind::obb, 2, "[nc, 1]"},
    HeadModule{"OBB26", build_oriented<true>, "DFL", TaskKind::obb, 2, "[nc, 1]"},
    // A fourth argument is let through, since it marks YOLOv5's head, which has an error of its own.
    HeadModule{"Segment", build_segment<false>, "DFL Proto ConvTranspose2d", TaskKind::segment, 4,
               "[nc, prototypes, channels]"},
    HeadModule{"Segment26", build_segment<true>, "DFL Proto26 ConvTranspose2d", TaskKind::segment, 3,
               "[nc, prototypes, channels]"},
    HeadModule{"Pose", build_pose<false>, "DFL", TaskKind::pose, 2, "[nc, kpt_shape]"},
    HeadModule{"Pose26", build_pose<true>, "DFL RealNVP Linear Tanh", TaskKind::pose, 2, "[nc, kpt_shape]"},
};

}  // namespace

std::span<const HeadModule> head_modules() { return kHeadModules; }

const HeadModule* find_head_module(std::string_view name) {
  const auto* found = std::ranges::find(kHeadModules, name, &HeadModule::name);
  return found != kHeadModules.end() ? found : nullptr;
}

void add_head(const HeadModule& module, const HeadCall& call) {
  const size_t arguments = arguments_of(call.scope.row).size();
  if (arguments < 1 || arguments > module.most_arguments)
    call.scope.row.fail("{} takes {}.", module.name, module.arguments);
  Head& head = call.scope.graph.head;
  head.name = call.scope.name;
  head.classes =
      call.options.classes > 0 ? call.options.classes : integer_in(head_argument(call, 0, "nc"), "nc", 1, kMaxChannels);
  module.build(call);
}

bool is_ultralytics_schema(const Yaml& head_row) {
  return head_row.items()[2].text() != "Detect" || arguments_of(head_row).size() == 1;
}

}  // namespace yolamp::models
