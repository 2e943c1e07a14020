#include "kernels/anchor_free_head.h"
#include "common/finite.h"

#include <algorithm>

#include "tests/kernels/ops/harness/head_fixture.h"
#include "tests/kernels/ops/harness/op_test.h"
#include "tests/kernels/ops/harness/split_batch.h"
#include "tests/kernels/ops/reference/anchor_free_loss.h"

namespace yolamp::testing {
namespace {

using namespace kernels;

struct Options {
  std::vector<int> targets = {5, 3};  // how many each image has
  int classes = 3;
  int bins = 16;
  bool one_to_one = false;
  int levels = 3;
  int height = 9;  // of the first level; each further one has half
  int width = 13;
  double largest = 0.6;  // side of a target, as a share of the image
};

class AnchorFreeHeadTest : public OpTest {
 protected:
  struct Result {
    LossRecord record;
    std::vector<Floats> gradients;  // each level's boxes, then its scores
  };
  struct Outputs {
    bool gradients = true;
    bool record = true;
  };

  // Random logits, with NaN in the padding channels, and random targets.
  AnchorFreeProblem draw_problem(const Options& options = {}) {
    AnchorFreeProblem problem{.classes = options.classes,
                              .bins = options.bins,
                              .one_to_one = options.one_to_one,
                              .settings = {.box_gain = 7.5F, .class_gain = 0.5F, .distance_gain = 1.5F},
                              .weight = 0.75F,
                              .loss_scale = 64};
    // The later bins are less likely, which gives boxes of a few cells. One bin is now and then negative.
    const auto box_logit = [&](int channel) {
      return options.bins == 1 ? random().uniform(-0.3, 3) : random().uniform(-2, 2) - 0.5 * (channel % options.bins);
    };
    for (int index = 0; index < options.levels; ++index) {
      AnchorFreeLogits& level = problem.levels.emplace_back();
      level.stride = static_cast<float>(8 << index);
      level.box_shape = level.score_shape = {static_cast<int>(options.targets.size()),
                                             ceil_div(options.height, 1 << index), ceil_div(options.width, 1 << index)};
      level.boxes = draw_padded(level.box_shape, 4 * options.bins, box_logit);
      level.scores = draw_padded(level.score_shape, options.classes, [&](int) { return random().uniform(-9, 3); });
    }
    // The coordinates have few bits, so that fp32 and fp64 agree on which cells a box contains. An odd last bit keeps
    // the sides away from values that a 16-bit prediction can equal, where the loss has a kink.
    const auto coarse = [&](double high) {
      return static_cast<float>(std::floor(random().uniform(0, high) * 4096) / 4096);
    };
    for (const int count : options.targets) {
      std::vector<Target>& targets = problem.targets.emplace_back();
      for (int i = 0; i < count; ++i) {
        targets.push_back(
            {random().below(options.classes),
             {coarse(1) + 0x1p-16F, coarse(1) + 0x1p-16F, coarse(options.largest), coarse(options.largest)}});
      }
    }
    return problem;
  }

  // One image of 64 x 64 pixels, with targets given in pixels.
  AnchorFreeProblem with_boxes(const std::vector<CentreBox>& boxes, bool one_to_one = false) {
    AnchorFreeProblem problem = draw_problem({.targets = {0}, .one_to_one = one_to_one, .height = 8, .width = 8});
    for (const CentreBox& box : boxes) {
      problem.targets[0].push_back({random().below(3), {box.x / 64, box.y / 64, box.w / 64, box.h / 64}});
    }
    return problem;
  }

  Result run(const AnchorFreeProblem& problem, Outputs outputs, const LossRecord& before = {}, op::Peers peers = {}) {
    std::vector<Target> rows;
    std::vector<int> offsets{0};
    for (const std::vector<Target>& targets : problem.targets) {
      rows.insert(rows.end(), targets.begin(), targets.end());
      offsets.push_back(static_cast<int>(rows.size()));
    }
    rows.push_back({0, {0.5F, 0.5F, 0.4F, 0.4F}});  // left over from an earlier batch, and owned by no image
    const DeviceHead device = upload(problem, outputs.gradients);
    const auto device_rows = Buffer<Target>::of(backend(), rows);
    const auto device_offsets = Buffer<int>::of(backend(), offsets);
    const auto scale = Buffer<float>::single(backend(), problem.loss_scale);
    const auto record = Buffer<LossRecord>::single(backend(), before);
    const auto class_weights = Buffer<float>::of(backend(), problem.class_weights);
    const op::Targets targets{device_rows.data(), device_offsets.data(), static_cast<int>(rows.size())};
    const int cells = grid_of(device.head).cells();
    const Buffer<std::byte> block(backend(), static_cast<size_t>(cells + 1) * Assignment::kBytesPerCell);
    const Assignment assignment = Assignment::within(block.data(), cells);
    backend().run(
        op::AssignCells{device.head, targets, problem.one_to_one, problem.settings.small_box_level, assignment, peers});
    backend().run(op::AnchorFreeLoss{
        {device.head, targets, assignment, problem.settings, problem.weight, outputs.gradients ? scale.data() : nullptr,
         outputs.record ? record.data()->pending : nullptr, peers},
        class_weights.data()});
    if (outputs.record) backend().run(op::RecordLoss{record.data(), peers});
    Result result{record.get()};
    for (const GuardedTensor& gradient : device.gradients) result.gradients.push_back(gradient.values());
    for (const GuardedTensor& logits : device.logits) EXPECT_TRUE(logits.unchanged());
    return result;
  }
  Result run(const AnchorFreeProblem& problem) { return run(problem, {}); }

  Result run_part(AnchorFreeProblem problem, const RankPart& part) {
    problem.targets = part.of(problem.targets);
    for (AnchorFreeLogits& level : problem.levels) {
      level = {part.of(level.box_shape), part.of(level.score_shape), part.of(level.boxes), part.of(level.scores),
               level.stride};
    }
    return run(problem, {}, {}, part.peers);
  }

  ExpectedAnchorFreeLoss check(const AnchorFreeProblem& problem) {
    ExpectedAnchorFreeLoss expected = reference_loss(problem);
    const Result result = run(problem);
    EXPECT_TRUE(matches(last_terms(result.record), expected.terms));
    for (size_t level = 0; level < problem.levels.size(); ++level) {
      EXPECT_TRUE(matches(result.gradients[2 * level], expected.grad_boxes[level], dtype())) << "level " << level;
      EXPECT_TRUE(matches(result.gradients[2 * level + 1], expected.grad_scores[level], dtype())) << "level " << level;
    }
    return expected;
  }

  void check_decode(const AnchorFreeProblem& problem) {
    const Expectation expected = reference_predictions(problem);
    const DeviceHead device = upload(problem, false);
    const GuardedTensor predictions = blank_floats(static_cast<int>(expected.size()));
    backend().run(op::AnchorFreeDecode{device.head, predictions.floats()});
    EXPECT_TRUE(predictions.holds(expected));
  }

 private:
  struct DeviceHead {
    op::AnchorFreeHead head;
    std::vector<GuardedTensor> logits, gradients;
  };

  // Also sets the channels of `shape`.
  static Floats draw_padded(Shape& shape, int used, const std::function<double(int)>& logit) {
    shape.c = round_up(used, kChannelAlignment);
    Floats values(shape.elements(), kNan);
    for (size_t i = 0; i < values.size(); ++i) {
      const auto channel = static_cast<int>(i % shape.c);
      if (channel < used) values[i] = static_cast<float>(round_to(dtype(), logit(channel)));
    }
    return values;
  }

  DeviceHead upload(const AnchorFreeProblem& problem, bool with_gradients) const {
    DeviceHead device{.head = {.classes = problem.classes, .bins = problem.bins}};
    const auto gradient = [&](Shape shape) {
      return with_gradients ? device.gradients.emplace_back(blank(shape)).view() : Tensor{};
    };
    for (const AnchorFreeLogits& level : problem.levels) {
      device.head.levels.push_back({device.logits.emplace_back(tensor(level.box_shape, level.boxes)).view(),
                                    device.logits.emplace_back(tensor(level.score_shape, level.scores)).view(),
                                    gradient(level.box_shape), gradient(level.score_shape), level.stride});
    }
    return device;
  }
};

OP_SUITE(AnchorFreeLoss, AnchorFreeHeadTest, each_backend());
OP_SUITE(AnchorFreeLogitSweep, AnchorFreeHeadTest, each_target());

TEST_P(AnchorFreeLoss, RanksThatShareABatchGetTheWholeBatchsLossAndGradient) {
  for (const std::vector<int>& targets : {std::vector{2, 4, 0, 1, 5}, std::vector{1, 3, 2, 0, 0}}) {
    const AnchorFreeProblem problem =
        draw_problem({.targets = targets, .bins = 8, .levels = 2, .height = 6, .width = 7});
    const ExpectedAnchorFreeLoss expected = reference_loss(problem);
    EXPECT_GT(expected.matches, 10);
    split_batch(backend(), [&](const RankPart& part, bool sums_are_final) {
      const Result result = run_part(problem, part);
      if (!sums_are_final) return;
      EXPECT_TRUE(matches(last_terms(result.record), expected.terms));
      EXPECT_EQ(result.record.finite_batches, 1);
      for (size_t level = 0; level < problem.levels.size() && !part.is_dummy; ++level) {
        EXPECT_TRUE(matches(result.gradients[2 * level], part.of(expected.grad_boxes[level]), dtype()));
        EXPECT_TRUE(matches(result.gradients[2 * level + 1], part.of(expected.grad_scores[level]), dtype()));
      }
    });
  }
}

TEST_P(AnchorFreeLoss, ANanOnOneRankCountsOnAll) {
  AnchorFreeProblem problem = draw_problem({.targets = {1, 1, 1, 1, 1}, .levels = 1, .height = 4, .width = 4});
  problem.levels[0].scores[0] = kNan;
  split_batch(backend(), [&](const RankPart& part, bool sums_are_final) {
    const LossRecord record = run_part(problem, part).record;
    EXPECT_TRUE(!sums_are_final || (record.non_finite_batches == 1 && record.finite_batches == 0));
  });
}

TEST_P(AnchorFreeLogitSweep, WeightsEachClass) {
  for (const int classes : {3, 29}) {
    AnchorFreeProblem problem = draw_problem({.classes = classes, .levels = 2});
    problem.class_weights = draw_floats(classes, 0.2, 2);
    problem.class_weights.resize(round_up(classes, kChannelAlignment), kNan);
    EXPECT_GT(check(problem).matches, 20);
  }
}

TEST_P(AnchorFreeLoss, TakesAnyNumberOfLevelsAndBins) {
  for (const int levels : {1, 2, 4}) EXPECT_GT(check(draw_problem({.levels = levels})).matches, 20);
  for (const int bins : {1, 5, 8}) EXPECT_GT(check(draw_problem({.bins = bins})).matches, 20);
}

TEST_P(AnchorFreeLoss, OneToOneLeavesEachTargetOneCell) {
  for (const int bins : {1, 16}) {
    const ExpectedAnchorFreeLoss expected = check(draw_problem({.targets = {20, 9}, .bins = bins, .one_to_one = true}));
    EXPECT_GT(expected.contested, 0);
    EXPECT_GT(expected.matches, 20);
    EXPECT_LE(expected.matches, 29);
  }
}

TEST_P(AnchorFreeLoss, WithoutTargetsOnlyTheClassTermCounts) {
  EXPECT_EQ(check(draw_problem({.targets = {0, 0}})).matches, 0);
}

TEST_P(AnchorFreeLoss, SomeImagesMayHaveNoTargets) {
  EXPECT_GT(check(draw_problem({.targets = {0, 4, 0, 0, 2, 0}})).matches, 0);
}

TEST_P(AnchorFreeLoss, ACentreOnABoxsSideIsOutside) {
  // Centres are at 4, 12, 20, ... on the first level, at 8, 24, ... on the second, and at 16 and 48 on the third.
  AnchorFreeProblem problem = with_boxes({{36, 36, 16, 16}});
  for (AnchorFreeLogits& level : problem.levels) {
    for (size_t i = 0; i < level.boxes.size(); ++i) level.boxes[i] = i % 16 == 1 || i % 16 == 2 ? 0 : -8;
  }
  EXPECT_EQ(check(problem).matches, 2);
  problem.targets[0][0].box.w = problem.targets[0][0].box.h = 17.F / 64;
  EXPECT_EQ(check(problem).matches, 10);
}

TEST_P(AnchorFreeLoss, ATinyBoxReachesCellsOutsideIt) {
  EXPECT_GT(check(with_boxes({{32, 32, 7, 7}, {16, 40, 5, 30}})).matches, 4);
  EXPECT_GT(check(draw_problem({.targets = {90}, .bins = 1, .largest = 0.1})).matches, 10);
}

TEST_P(AnchorFreeLoss, ASideOfUnderTwoCellsIsWidenedUnlessTheRunBeganOtherwise) {
  // Along each axis, a box holds the centres at 36 and, of the second level, 40. Widened, it also holds that at 44.
  AnchorFreeProblem problem = with_boxes({{37, 37, 7, 9}, {37, 37, 9, 9}});
  for (AnchorFreeLogits& level : problem.levels) {
    for (size_t i = 0; i < level.boxes.size(); ++i) level.boxes[i] = i % 16 == 1 || i % 16 == 2 ? 0 : -8;
  }
  const std::vector<Target> targets = problem.targets[0];
  for (const auto& [level, target, matches] : {std::array{1, 0, 5}, {1, 1, 5}, {0, 0, 3}, {0, 1, 2}}) {
    problem.settings.small_box_level = level;
    problem.targets[0] = {targets[target]};
    EXPECT_EQ(check(problem).matches, matches) << level << " " << target;
  }
  for (const int level : {0, 1}) {
    problem = draw_problem({.targets = {40}, .one_to_one = level == 1, .largest = 0.2});
    problem.settings.small_box_level = level;
    EXPECT_GT(check(problem).matches, 10);
  }
}

TEST_P(AnchorFreeLoss, EmptyBoxesAndBoxesOffTheImageGetNoCell) {
  EXPECT_EQ(check(with_boxes({{30, 30, 0, 0}, {0, 0, 40, 40}, {200, 30, 40, 40}, {30, 1e12, 40, 40}})).matches, 0);
}

TEST_P(AnchorFreeLoss, ASideMayLieBeyondTheLastBin) {
  AnchorFreeProblem problem = draw_problem({.targets = {0}, .bins = 3, .levels = 1});
  problem.targets[0].push_back({1, {0.5F, 0.5F, 0.5F, 0.625F}});
  EXPECT_EQ(check(problem).matches, 10);
}

TEST_P(AnchorFreeLoss, BarelyAlignedCellsCountForLittle) {
  AnchorFreeProblem problem = with_boxes({{30, 33, 29, 35}});
  for (AnchorFreeLogits& level : problem.levels) std::ranges::fill(level.scores, -40.F);
  const ExpectedAnchorFreeLoss expected = check(problem);
  EXPECT_EQ(expected.matches, 10);
  EXPECT_LT(expected.terms[0].value, 2);
}

TEST_P(AnchorFreeLoss, OfEqualBoxesTheFirstWins) {
  for (const bool one_to_one : {false, true}) {
    AnchorFreeProblem problem = with_boxes({{30, 33, 29, 35}}, one_to_one);
    const Result alone = run(problem);
    problem.targets[0].resize(3, problem.targets[0][0]);
    EXPECT_EQ(check(problem).contested, one_to_one ? 7 : 10);
    EXPECT_TRUE(same_bits(last_terms(run(problem).record), last_terms(alone.record)));
    problem.targets[0][0].class_id = (problem.targets[0][0].class_id + 1) % 3;
    EXPECT_GT(check(problem).contested, 0);
  }
}

TEST_P(AnchorFreeLoss, AContestedCellGoesToTheBestOverlapEvenWithoutAClaim) {
  EXPECT_GT(check(draw_problem({.targets = {60}, .largest = 0.9})).taken_unclaimed, 0);
}

TEST_P(AnchorFreeLoss, TakesAThousandBoxesInOneImage) {
  const Options options{.targets = {2, 1000}, .bins = 1, .height = 21, .width = 19, .largest = 0.25};
  EXPECT_GT(check(draw_problem(options)).contested, 300);
}

TEST_P(AnchorFreeLoss, GivesTheSameBitsWithOrWithoutEachOutput) {
  const AnchorFreeProblem problem = draw_problem({.targets = {30, 20}});
  const Result whole = run(problem);
  EXPECT_EQ(run(problem, {.record = false}).gradients, whole.gradients);
  const LossRecord twice = run(problem, {.gradients = false}, whole.record).record;
  EXPECT_EQ(twice.finite_batches, 2);
  for (int i = 0; i < kDetectionTerms; ++i) EXPECT_EQ(twice.sums[i], 2 * whole.record.sums[i]);
}

TEST_P(AnchorFreeLogitSweep, TakesAnyNumberOfClasses) {
  for (const int classes : {1, 8, 11, 80, 131}) {
    const AnchorFreeProblem problem = draw_problem({.targets = {1, 2}, .classes = classes, .height = 7, .width = 5});
    EXPECT_GT(check(problem).matches, 0) << classes;
    check_decode(problem);
  }
}

TEST_P(AnchorFreeLogitSweep, DecodesAnyNumberOfBins) {
  for (const int bins : {1, 5, 8, 16, 32}) check_decode(draw_problem({.bins = bins, .height = 17, .width = 19}));
}

TEST_P(AnchorFreeLogitSweep, TakesHugeLogits) {
  AnchorFreeProblem problem = draw_problem({.targets = {4}, .levels = 1});
  for (float& logit : problem.levels[0].boxes) logit *= 32;
  problem.levels[0].scores[0] = 256;
  problem.levels[0].scores[1] = -256;
  EXPECT_GT(check(problem).matches, 0);
  check_decode(problem);
}

TEST_P(AnchorFreeLogitSweep, ANonFiniteLogitSpoilsTheLossAndTheGradient) {
  for (const int bins : {1, 16}) {
    const AnchorFreeProblem sound =
        draw_problem({.targets = {6, 0}, .bins = bins, .levels = 2, .height = 4, .width = 4});
    for (const float bad : {kNan, kInfinity, -kInfinity}) {
      for (const auto logits : {&AnchorFreeLogits::boxes, &AnchorFreeLogits::scores}) {
        // One logit of the image without targets, and all of a level.
        for (const bool everywhere : {false, true}) {
          AnchorFreeProblem problem = sound;
          Floats& values = problem.levels[0].*logits;
          values[values.size() / 2 + 1] = bad;
          if (everywhere) std::ranges::fill(values, bad);
          const Result result = run(problem);
          EXPECT_EQ(result.record.non_finite_batches, 1) << bad;
          EXPECT_FALSE(std::ranges::all_of(result.gradients, all_finite)) << bad;
        }
      }
    }
  }
}

}  // namespace
}  // namespace yolamp::testing
