#include <algorithm>

#include "tests/kernels/ops/harness/head_fixture.h"
#include "tests/kernels/ops/harness/split_batch.h"

namespace yolamp::testing {
namespace {

using namespace kernels;

class LossTest : public HeadTest {
 protected:
  struct Result {
    LossRecord record;
    std::vector<Floats> gradients;
  };

  Result run(const LossProblem& problem, bool with_gradients = true, const LossRecord& before = {},
             op::Peers peers = {}) {
    std::vector<Target> rows;
    std::vector<int> offsets{0};
    for (const std::vector<Target>& targets : problem.targets) {
      rows.insert(rows.end(), targets.begin(), targets.end());
      offsets.push_back(static_cast<int>(rows.size()));
    }
    rows.push_back({0, {0.5F, 0.5F, 0.2F, 0.2F}});  // left over from an earlier batch, and owned by no image
    const DeviceHead device = upload(problem, with_gradients);
    const auto device_rows = Buffer<Target>::of(backend(), rows);
    const auto device_offsets = Buffer<int>::of(backend(), offsets);
    const auto scale = Buffer<float>::single(backend(), problem.loss_scale);
    const auto record = Buffer<LossRecord>::single(backend(), before);
    backend().run(op::AnchorLoss{device.head,
                                 {device_rows.data(), device_offsets.data()},
                                 problem.settings,
                                 with_gradients ? scale.data() : nullptr,
                                 record.data()->pending,
                                 peers});
    backend().run(op::RecordLoss{record.data(), peers});
    Result result{record.get()};
    for (const GuardedTensor& gradient : device.gradients) result.gradients.push_back(gradient.values());
    for (const GuardedTensor& logits : device.logits) EXPECT_TRUE(logits.unchanged());
    return result;
  }

  // Returns how many (target, anchor, cell) matches the problem has.
  int check(const LossProblem& problem) {
    const ExpectedLoss expected = reference_loss(problem);
    const Result result = run(problem);
    EXPECT_TRUE(matches(last_terms(result.record), expected.terms));
    for (size_t level = 0; level < problem.levels.size(); ++level) {
      EXPECT_TRUE(matches(result.gradients[level], expected.gradients[level], dtype())) << "level " << level;
    }
    return expected.matches;
  }

  Result run_part(LossProblem problem, const RankPart& part) {
    problem.targets = part.of(problem.targets);
    for (HeadLevel& level : problem.levels) {
      level.logits = part.of(level.logits);
      level.shape = part.of(level.shape);
    }
    return run(problem, true, {}, part.peers);
  }

  // One image of 8 x 8 cells with one anchor of 2 x 2, and targets given in cells.
  LossProblem on_a_chessboard(const std::vector<CentreBox>& boxes) {
    LossProblem problem = draw_problem({.targets = {0}, .levels = 1, .anchors = 1, .height = 8, .width = 8});
    problem.levels[0].anchors = {{2, 2}};
    for (const CentreBox& box : boxes) {
      problem.targets[0].push_back({random().below(3), {box.x / 8, box.y / 8, box.w / 8, box.h / 8}});
    }
    return problem;
  }

  // Checks the gradient of the logits `first` to `last` of each anchor against finite differences of the op's own loss.
  void check_differences(LossProblem problem, int first, int last, float step) {
    problem.loss_scale = 1;
    const Floats all = run(problem).gradients[0];
    Floats& logits = problem.levels[0].logits;
    std::vector<size_t> chosen;
    Floats point;
    Floats gradient;
    for (size_t i = 0; i < logits.size(); ++i) {
      if (const int logit = static_cast<int>(i % 8); logit < first || logit > last) continue;
      chosen.push_back(i);
      point.push_back(logits[i]);
      gradient.push_back(all[i]);
    }
    const auto objective = [&](const Floats& at) {
      for (size_t i = 0; i < chosen.size(); ++i) logits[chosen[i]] = at[i];
      const LossRecord record = run(problem, false).record;
      return record.sums[0] + record.sums[1] + record.sums[2];
    };
    EXPECT_TRUE(matches_differences(gradient, objective, point, step, 2e-3));
  }

  void check_decode(const LossProblem& problem) {
    const Expectation expected = reference_predictions(problem);
    const DeviceHead device = upload(problem, false);
    const GuardedTensor predictions = blank_floats(static_cast<int>(expected.size()));
    backend().run(op::AnchorDecode{device.head, predictions.floats()});
    EXPECT_TRUE(predictions.holds(expected));
  }
};

OP_SUITE(AnchorLoss, LossTest, each_backend());

TEST_P(AnchorLoss, TakesAnyNumberOfLevelsAnchorsAndClasses) {
  for (const int levels : {1, 2, 3, 4}) EXPECT_GT(check(draw_problem({.levels = levels})), 20);
  for (const int anchors : {1, 4}) EXPECT_GT(check(draw_problem({.classes = 2, .anchors = anchors})), 20);
  EXPECT_GT(check(draw_problem({.classes = 80, .levels = 2, .height = 7, .width = 5})), 20);
}

TEST_P(AnchorLoss, RanksThatShareABatchGetTheWholeBatchsLossAndGradient) {
  for (const std::vector<int>& targets : {std::vector{2, 5, 0, 1, 7}, std::vector{1, 3, 2, 0, 0}}) {
    const LossProblem problem = draw_problem({.targets = targets, .height = 6, .width = 10});
    const ExpectedLoss expected = reference_loss(problem);
    split_batch(backend(), [&](const RankPart& part, bool sums_are_final) {
      const Result result = run_part(problem, part);
      if (!sums_are_final) return;
      EXPECT_TRUE(matches(last_terms(result.record), expected.terms));
      EXPECT_EQ(result.record.finite_batches, 1);
      for (size_t level = 0; level < problem.levels.size() && !part.is_dummy; ++level) {
        EXPECT_TRUE(matches(result.gradients[level], part.of(expected.gradients[level]), dtype()));
      }
    });
  }
}

TEST_P(AnchorLoss, ANanOnOneRankCountsOnAll) {
  LossProblem problem = draw_problem({.targets = {1, 1, 1, 1, 1}, .levels = 1, .height = 4, .width = 4});
  problem.levels[0].logits[problem.slot(problem.levels[0], 4, 0, 0, 0) + kObjectness] = kNan;
  split_batch(backend(), [&](const RankPart& part, bool sums_are_final) {
    const LossRecord record = run_part(problem, part).record;
    EXPECT_TRUE(!sums_are_final || (record.non_finite_batches == 1 && record.finite_batches == 0));
  });
}

TEST_P(AnchorLoss, OneClassHasNoClassTerm) {
  const LossProblem problem = draw_problem({.classes = 1});
  EXPECT_GT(check(problem), 20);
  EXPECT_EQ(run(problem).record.last[2], 0);
}

TEST_P(AnchorLoss, FollowsEachSetting) {
  using Settings = LossSettings;
  LossProblem together = draw_problem({.levels = 2});
  const LossProblem plain = together;
  for (const auto& [setting, value] : {std::pair{&Settings::focal_gamma, 0.5F},
                                       {&Settings::focal_gamma, 1.5F},
                                       {&Settings::label_smoothing, 0.1F},
                                       {&Settings::objectness_positive_weight, 2.5F},
                                       {&Settings::class_positive_weight, 0.6F},
                                       {&Settings::anchor_ratio, 2.5F}}) {
    SCOPED_TRACE(value);
    LossProblem alone = plain;
    alone.settings.*setting = together.settings.*setting = value;
    check(alone);
  }
  EXPECT_GT(check(together), 0);
}

TEST_P(AnchorLoss, WithoutTargetsOnlyObjectnessCounts) { EXPECT_EQ(check(draw_problem({.targets = {0, 0}})), 0); }

TEST_P(AnchorLoss, SomeImagesMayHaveNoTargets) { EXPECT_GT(check(draw_problem({.targets = {0, 4, 0, 0, 2, 0}})), 0); }

TEST_P(AnchorLoss, ATargetTakesOnlyAnchorsStrictlyWithinTheRatio) {
  EXPECT_EQ(check(on_a_chessboard({{3.5, 3.5, 8, 2}, {3.5, 3.5, 2, 0.5}, {3.5, 3.5, 0, 0}})), 0);
  EXPECT_EQ(check(on_a_chessboard({{3.5, 3.5, 7.875, 2}, {5.5, 3.5, 2, 0.625}})), 2);
}

TEST_P(AnchorLoss, CentresOnBordersClaimTheirCells) {
  for (const auto& [x, y, claims] : {std::tuple{3.25F, 4.75F, 3},
                                     {3.5F, 4.5F, 1},
                                     {3.F, 4.5F, 3},
                                     {3.F, 4.F, 5},
                                     {1.F, 7.F, 3},
                                     {0.25F, 7.75F, 1},
                                     {0.F, 0.F, 3},
                                     {8.F, 8.F, 3},
                                     {0.F, 8.F, 3}}) {
    EXPECT_EQ(check(on_a_chessboard({{x, y, 1.5, 2.5}})), claims) << x << ", " << y;
  }
}

TEST_P(AnchorLoss, TargetsOnOneCellAllCountAndTheBestOverlapIsItsObjectness) {
  std::vector<CentreBox> boxes;
  for (int i = 0; i < 70; ++i) {
    const Floats v = draw(4, 0, 1, DType::f16);
    boxes.push_back({3.0625F + v[0] / 4, 4.625F + v[1] / 4, 0.75F + 4 * v[2], 0.75F + 4 * v[3]});
  }
  EXPECT_EQ(check(on_a_chessboard(boxes)), 210);
}

TEST_P(AnchorLoss, AnImageMayHaveAThousandTargets) {
  EXPECT_GT(check(draw_problem({.targets = {2, 1000, 1}, .levels = 2})), 5000);
}

TEST_P(AnchorLoss, SaturatedLogitsStayAccurate) {
  LossProblem problem = draw_problem({.targets = {20}, .levels = 1});
  Floats& logits = problem.levels[0].logits;
  for (size_t i = 0; i < logits.size(); ++i) logits[i] *= i % 8 < 4 ? 2 : 64;
  check(problem);
  problem.settings.focal_gamma = 1.5F;
  check(problem);
}

TEST_P(AnchorLoss, TheScaledGradientOverflowsAndUnderflowsAsItsFormatDoes) {
  LossProblem problem = draw_problem({.levels = 1});
  for (const float scale : {0x1p-6F, 0x1p26F}) {
    problem.loss_scale = scale;
    check(problem);
  }
}

TEST_P(AnchorLoss, NeedsNoGradientAndAddsToTheRecord) {
  const LossProblem problem = draw_problem();
  const LossRecord record = run(problem, false, {{1, 2, 3}, {9, 9, 9}, 5, 7}).record;
  EXPECT_TRUE(matches(last_terms(record), reference_loss(problem).terms));
  for (int i = 0; i < kDetectionTerms; ++i)
    EXPECT_NEAR(record.sums[i] - (i + 1), record.last[i], kUlp * record.last[i]);
  EXPECT_EQ(record.finite_batches, 6);
  EXPECT_EQ(record.non_finite_batches, 7);
}

TEST_P(AnchorLoss, ANonFiniteLogitThatItReadsIsCountedAndNotSummed) {
  const LossProblem clean = on_a_chessboard({{3.5, 4.5, 2, 3}});
  const size_t matched = clean.slot(clean.levels[0], 0, 0, 4, 3);
  std::vector<size_t> logits{kObjectness};  // of a cell that no target claims
  for (size_t i = 0; i < 8; ++i) logits.push_back(matched + i);
  for (const size_t logit : logits) {
    for (const float poison : {kNan, kInfinity, -kInfinity}) {
      SCOPED_TRACE(fmt::format("{} in logit {}", poison, logit % 8));
      LossProblem problem = clean;
      problem.levels[0].logits[logit] = poison;
      const LossRecord record = run(problem, true, {{1, 2, 3}, {}, 5, 7}).record;
      EXPECT_FALSE(std::isfinite(record.last[0] + record.last[1] + record.last[2]));
      EXPECT_TRUE(std::ranges::equal(record.sums, std::array<double, kMaxLossTerms>{1, 2, 3}));
      EXPECT_TRUE(record.finite_batches == 5 && record.non_finite_batches == 8);
    }
  }
}

TEST_P(AnchorLoss, IsDeterministic) {
  const LossProblem problem = draw_problem({.targets = {150, 0, 90}});
  const Result first = run(problem);
  const Result second = run(problem);
  EXPECT_TRUE(std::ranges::equal(first.record.sums, second.record.sums));
  for (size_t level = 0; level < 3; ++level) EXPECT_TRUE(same_bits(first.gradients[level], second.gradients[level]));
}

OP_SUITE(LossDifferences, LossTest, each_backend({DType::f32}));

TEST_P(LossDifferences, ObjectnessAndClassGradientsAreTheSlopeOfTheLoss) {
  LossProblem problem = on_a_chessboard({{3.25, 4.75, 2, 3}, {3.375, 4.625, 1, 1.5}, {6.5, 1.25, 3, 2}});
  check_differences(problem, 4, 7, 0x1p-5F);
  problem.settings.focal_gamma = 1.5F;
  problem.settings.label_smoothing = 0.1F;
  problem.settings.class_positive_weight = problem.settings.objectness_positive_weight = 2;
  check_differences(problem, 4, 7, 0x1p-5F);
}

// The gradient holds the objectness target and the aspect weight constant, and the loss does not. So objectness is
// off here, and both boxes are square, where the aspect term is flat. The reference covers both elsewhere.
TEST_P(LossDifferences, TheBoxGradientIsTheSlopeOfTheLoss) {
  LossProblem problem = on_a_chessboard({{3.25, 4.75, 2, 2}, {3.375, 4.625, 1, 1}, {6.5, 1.25, 3, 3}});
  problem.settings.objectness_gain = problem.settings.class_gain = 0;
  Floats& logits = problem.levels[0].logits;
  for (size_t slot = 0; slot < logits.size(); slot += 8) logits[slot + 3] = logits[slot + 2] /= 4;
  check_differences(problem, 0, 3, 0x1p-9F);
}

OP_SUITE(AnchorDecode, LossTest, each_target());

TEST_P(AnchorDecode, GivesPixelsAndProbabilitiesByLevelAnchorAndCell) {
  for (const int levels : {1, 2, 4}) check_decode(draw_problem({.levels = levels}));
  check_decode(draw_problem({.targets = {0, 0, 0}, .classes = 1, .anchors = 4, .height = 5, .width = 7}));
  check_decode(draw_problem({.classes = 80, .levels = 2, .height = 3, .width = 5}));
}

TEST_P(AnchorDecode, SaturatesOnHugeLogitsAndKeepsNan) {
  LossProblem problem = draw_problem({.levels = 1});
  for (float& logit : problem.levels[0].logits) logit = random().chance(0.05) ? kNan : logit * 64;
  check_decode(problem);
}

OP_SUITE(LargeHead, LossTest, each_backend({DType::f16}));

TEST_P(LargeHead, TheLossAndDecodingReachEveryCell) {
  const LossProblem problem = draw_problem(
      {.targets = {40, 0, 40}, .classes = 2, .levels = 1, .height = kLargeShape.h, .width = kLargeShape.w});
  EXPECT_GT(check(problem), 100);
  check_decode(problem);
}

}  // namespace
}  // namespace yolamp::testing
