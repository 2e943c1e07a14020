#include "models/heads/segment.h"

#include <algorithm>

#include "common/finite.h"
#include "common/random.h"
#include "kernels/device.h"
#include "kernels/math/mask_loss.h"
#include "models/graph/architecture.h"
#include "models/plan/runner.h"
#include "models/weights/initialize.h"
#include "tests/support/support.h"

namespace yolamp::testing {
namespace {

using namespace models;

// The head is on line 9. Its first input is a concatenation, and every number of channels needs padding.
Graph with_mask_head(std::string_view head, std::string_view first_layer = "[6, 3, 4]") {
  return build_graph({"masks.yaml", fmt::format(R"(nc: 2
channel_multiple: 2
backbone:
  - [-1, 1, Conv, {}]
  - [-1, 1, Conv, [10, 3]]
  - [[0, 1], 1, Concat, [1]]
  - [-1, 1, Conv, [12, 3, 2]]
  - [-1, 1, Conv, [12, 3, 2]]
head: [{}]
end2end: true
reg_max: 1
)",
                                                first_layer, head)});
}

class SegmentHead : public ::testing::Test {
 protected:
  static constexpr Shape kImages{2, 32, 64, 3};

  struct Result {
    kernels::LossRecord losses;
    NamedTensors gradients;
  };
  struct Setup {
    RunnerOptions runner;
    std::set<std::string> frozen;
    DType precision = DType::f32;
    float one_to_many_share = 0.8F;
  };

  SegmentHead() {
    Random random{7};
    for (uint8_t& level : pixels_) level = static_cast<uint8_t>(random.next());
    for (kernels::MaskOwner& owner : owners_) owner = random.below(3);
  }

  Result step(const Setup& setup) const {
    const auto cpu = kernels::open_cpu_backend(1);
    const ParameterLayout layout(graph_, cpu->image_channels(), {.modules = setup.frozen});
    Parameters parameters(*cpu, layout, fresh_tensors(graph_, 3), setup.precision);
    const auto gradients = Buffer<float>::zeros(*cpu, layout.size(ParameterLayout::Array::trainable_values));
    const auto record = Buffer<kernels::LossRecord>::zeros(*cpu, 1);
    const auto scale = Buffer<float>::single(*cpu, 1);
    Runner(*cpu, layout, setup.runner)
        .run(Mode::training,
             {.shape = kImages, .pixels = pixels_, .targets = targets_, .offsets = offsets_, .mask_owners = owners_},
             parameters,
             {{.box_gain = 1, .class_gain = 1, .distance_gain = 1, .one_to_many_share = setup.one_to_many_share},
              record.data(),
              gradients.data(),
              scale.data()});
    Result result{record.get(), {}};
    layout.unpack(gradients.download(), ParameterLayout::Array::trainable_values, result.gradients);
    // Padding must get no gradient, or it would not stay zero.
    EXPECT_EQ(layout.pack(result.gradients, ParameterLayout::Array::trainable_values), gradients.download());
    return result;
  }

  Graph graph_ = with_mask_head("[[2, 3, 4], 1, Segment26, [nc, 5, 12]]");
  std::vector<uint8_t> pixels_ = std::vector<uint8_t>(kImages.elements());
  std::vector<kernels::MaskOwner> owners_ = std::vector<kernels::MaskOwner>(kImages.pixels() / 4);
  std::vector<kernels::Target> targets_{{0, {0.3F, 0.4F, 0.3F, 0.55F}},
                                        {1, {0.6F, 0.5F, 0.7F, 0.9F}},
                                        {1, {0.45F, 0.3F, 0.2F, 0.4F}},
                                        {0, {0.7F, 0.6F, 0.5F, 0.7F}}};
  std::vector<int> offsets_{0, 2, 4};
};

TEST_F(SegmentHead, SharingOneArenaChangesNoBit) {
  for (const DType precision : {DType::f32, DType::f16}) {
    const Result shared = step({.precision = precision});
    EXPECT_GT(std::min(shared.losses.last[kernels::kMaskTerm], shared.losses.last[kernels::kSemanticTerm]), 0.1);
    EXPECT_EQ(step({.runner = {.checked = true}, .precision = precision}).gradients, shared.gradients);
  }
}

TEST_F(SegmentHead, FreezingAPartLeavesTheOtherGradientsAsTheyWere) {
  const Result whole = step({});
  for (const std::string part : {"model.5.proto.upsample", "model.5.proto.feat_refine", "model.5.proto"}) {
    const Result partial = step({.runner = {.checked = true}, .frozen = {"model.0", part}});
    EXPECT_EQ(partial.gradients.contains("model.5.proto.upsample.bias"), part.ends_with("feat_refine"));
    for (const auto& [name, gradient] : partial.gradients)
      EXPECT_EQ(gradient, whole.gradients.at(name)) << name << " without " << part;
  }
}

TEST_F(SegmentHead, TheOneToOneBranchTrainsNoPrototypes) {
  const Result result = step({.one_to_many_share = 0});
  for (const auto& [name, gradient] : result.gradients)
    EXPECT_TRUE(all_zero(gradient.values) || name.find(kOneToOnePrefix) != std::string::npos) << name;
  EXPECT_FALSE(all_zero(result.gradients.at("model.5.one2one_cv4.0.2.bias").values));
}

TEST_F(SegmentHead, OnlyTrainingRunsTheSemanticBranch) {
  const ParameterLayout layout(graph_, 3);
  for (const Mode mode : {Mode::training, Mode::validation, Mode::inference}) {
    EXPECT_EQ(std::ranges::any_of(
                  make_schedule(layout, {kImages, mode}).steps,
                  [&](const Step& each) { return is_in_semantic_branch(graph_.head, graph_.nodes[each.node].name); }),
              mode == Mode::training);
  }
}

TEST_F(SegmentHead, TheSemanticBranchKeepsTheClassesThatMatchByName) {
  const Weights source{fresh_tensors(graph_, 1), "", {"cat", "dog"}};
  NamedTensors tensors = fresh_tensors(graph_, 2);
  transfer(source, graph_, std::vector<std::string>{"dog", "cat"}, tensors);
  const std::vector<float>& theirs = source.tensors.at("model.5.proto.semseg.2.bias").values;
  EXPECT_EQ(tensors.at("model.5.proto.semseg.2.bias").values, (std::vector{theirs[1], theirs[0]}));
}

TEST_F(SegmentHead, AFaultInItsRowGetsItsLineAndCause) {
  for (const auto& [row, cause] : std::vector<std::pair<std::string, std::string>>{
           {"[[2, 3], 1, Segment, [nc, anchors, 32, 256]]", "YOLOv5's Segment, which takes anchors"},
           {"[[2, 3], 1, Segment, [nc, [[4, 4], [8, 8]]]]", "yolov8n-seg"},
           {"[[2, 3], 1, Segment, [nc, 0, 256]]", "the number of prototypes must be from 1"},
           {"[[2, 4], 1, Segment26, [nc, 32, 256]]", "16 follows 4"}}) {
    EXPECT_TRUE(fails_with([&, &head = row] { with_mask_head(head); }, ErrorKind::usage, {"masks.yaml:9", cause}));
  }
}

TEST_F(SegmentHead, MasksOfAnotherSizeThanTheTargetsAreRefused) {
  const Graph graph = with_mask_head("[[2], 1, Segment, [nc]]", "[6, 5, 4, 0]");
  const ParameterLayout layout(graph, 3);
  EXPECT_TRUE(fails_with([&] { make_schedule(layout, {kImages}); }, ErrorKind::usage, {"30x14", "padding"}));
}

}  // namespace
}  // namespace yolamp::testing
