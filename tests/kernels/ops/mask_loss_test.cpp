#include "kernels/mask_loss.h"

#include <algorithm>

#include "common/finite.h"
#include "kernels/cpu/parallel.h"
#include "kernels/math/mask_loss.h"
#include "kernels/peers.h"
#include "tests/kernels/ops/harness/op_test.h"
#include "tests/kernels/ops/harness/split_batch.h"
#include "tests/kernels/ops/reference/mask_loss.h"

namespace yolamp::testing {
namespace {

using namespace kernels;

struct MaskOptions {
  std::vector<int> targets = {4, 0, 2};  // how many each image has
  int prototypes = 32;
  int classes = 3;
  int height = 9;  // of the first of two levels; the masks have twice as many pixels
  int width = 11;
  double matched = 0.1;  // the share of the cells
  double largest = 0.7;  // side of a target, as a share of the image
};

enum class MaskOp { instance, semantic };

// The cells are matched at random, so these tests do not depend on the assignment.
class MaskLossTest : public OpTest {
 protected:
  struct Result {
    LossRecord record;
    std::vector<Floats> gradients;

    float term(MaskOp which) const { return record.last[which == MaskOp::instance ? kMaskTerm : kSemanticTerm]; }
  };
  struct Wanted {
    bool gradients = true;
    bool prototype_gradient = true;
  };

  MaskProblem draw_problem(const MaskOptions& options = {}) {
    const auto images = static_cast<int>(options.targets.size());
    const int channels = round_up(options.prototypes, kChannelAlignment);
    MaskProblem problem{
        .mask_shape = {images, 2 * options.height, 2 * options.width, channels},
        .map_shape = {images, options.height, options.width, round_up(options.classes, kChannelAlignment)},
        .prototype_count = options.prototypes,
        .classes = options.classes,
        .gain = 7.5F,
        .weight = 0.75F,
        .loss_scale = 16};
    problem.prototypes = draw_padded(problem.mask_shape, options.prototypes, 1, 0);
    problem.semantic_logits = draw_padded(problem.map_shape, options.classes, 5, kNan);
    const auto between = [&](double low, double high) { return static_cast<float>(random().uniform(low, high)); };
    for (const int count : options.targets) {
      std::vector<Target>& targets = problem.targets.emplace_back();
      for (int i = 0; i < count; ++i) {
        targets.push_back(
            {random().below(options.classes),
             {between(0, 1), between(0, 1), between(0.05, options.largest), between(0.05, options.largest)}});
      }
      for (int i = 0; i < 4 * options.height * options.width; ++i) problem.owners.push_back(random().below(count + 1));
    }
    for (const int divisor : {1, 2}) {
      MaskLevel& level = problem.levels.emplace_back();
      level.shape = {images, ceil_div(options.height, divisor), ceil_div(options.width, divisor), channels};
      level.coefficients = draw_padded(level.shape, options.prototypes, 2, 0);
      for (int64_t cell = 0; cell < level.shape.pixels(); ++cell) {
        const int count = options.targets[cell / level.shape.h / level.shape.w];
        level.matches.push_back(count > 0 && random().chance(options.matched) ? random().below(count) : -1);
      }
    }
    return problem;
  }

  Result run(MaskOp which, const MaskProblem& problem, Wanted wanted, const op::Peers& peers = {}) {
    std::vector<Target> rows;
    std::vector<int> offsets{0};
    for (const std::vector<Target>& targets : problem.targets) {
      rows.insert(rows.end(), targets.begin(), targets.end());
      offsets.push_back(static_cast<int>(rows.size()));
    }
    const auto device_rows = Buffer<Target>::of(backend(), rows);
    const auto device_offsets = Buffer<int>::of(backend(), offsets);
    const auto owners = Buffer<MaskOwner>::of(backend(), problem.owners);
    const auto cells = Buffer<CellState>::of(backend(), cell_states(problem, offsets));
    const auto totals = Buffer<AssignmentTotals>::single(backend(), {1, static_cast<float>(problem.match_count())});
    sum_over(peers, &totals.data()->matches, 1);
    const auto scale = Buffer<float>::single(backend(), problem.loss_scale);
    const auto record = Buffer<LossRecord>::single(backend(), {});

    std::vector<GuardedTensor> inputs;
    std::vector<GuardedTensor> gradients;
    const auto input = [&](Shape shape, const Floats& values) {
      return inputs.emplace_back(tensor(shape, values)).view();
    };
    const auto gradient = [&](Shape shape, bool is_written) {
      return wanted.gradients && is_written ? gradients.emplace_back(blank(shape)).view() : Tensor{};
    };
    op::LossOperands operands{
        .head = {.classes = problem.classes,
                 .bins = 1,
                 .extras = {.task = TaskKind::segment, .channels = problem.prototype_count},
                 .prototypes = input(problem.mask_shape, problem.prototypes)},
        .targets = {device_rows.data(), device_offsets.data(), offsets.back(), nullptr, owners.data()},
        .assignment = {cells.data(), nullptr, totals.data()},
        .settings = {.box_gain = problem.gain},
        .weight = problem.weight,
        .loss_scale = wanted.gradients ? scale.data() : nullptr,
        .terms = record.data()->pending,
        .peers = peers};
    for (const MaskLevel& level : problem.levels) {
      // These losses read no box and no score.
      const Tensor unread = input({level.shape.n, level.shape.h, level.shape.w, problem.map_shape.c}, {});
      operands.head.levels.push_back({.boxes = unread,
                                      .scores = unread,
                                      .stride = 8,
                                      .extras = input(level.shape, level.coefficients),
                                      .grad_extras = gradient(level.shape, which == MaskOp::instance)});
    }
    if (which == MaskOp::instance) {
      backend().run(op::MaskLoss{operands, gradient(problem.mask_shape, wanted.prototype_gradient)});
    } else {
      backend().run(op::SemanticLoss{operands, input(problem.map_shape, problem.semantic_logits),
                                     gradient(problem.map_shape, true)});
    }
    backend().run(op::RecordLoss{record.data(), peers});
    Result result{record.get()};
    for (const GuardedTensor& written : gradients) result.gradients.push_back(written.values());
    for (const GuardedTensor& read : inputs) EXPECT_TRUE(read.unchanged());
    return result;
  }

  static ExpectedMaskLoss reference(MaskOp which, const MaskProblem& problem) {
    return which == MaskOp::instance ? reference_mask_loss(problem) : reference_semantic_loss(problem);
  }

  Result check(MaskOp which, const MaskProblem& problem, Wanted wanted) {
    const ExpectedMaskLoss expected = reference(which, problem);
    Result result = run(which, problem, wanted);
    EXPECT_TRUE(matches({result.term(which)}, {expected.term}));
    for (size_t i = 0; i < result.gradients.size(); ++i)
      EXPECT_TRUE(matches(result.gradients[i], expected.gradients[i], dtype())) << "gradient " << i;
    return result;
  }
  Result check(MaskOp which, const MaskProblem& problem) { return check(which, problem, {}); }

  static MaskProblem part_of(MaskProblem problem, const RankPart& part) {
    for (MaskLevel& level : problem.levels)
      level = {part.of(level.shape), part.of(level.coefficients), part.of(level.matches)};
    problem.targets = part.of(problem.targets);
    problem.mask_shape = part.of(problem.mask_shape);
    problem.map_shape = part.of(problem.map_shape);
    problem.prototypes = part.of(problem.prototypes);
    problem.semantic_logits = part.of(problem.semantic_logits);
    problem.owners = part.of(problem.owners);
    return problem;
  }

 private:
  Floats draw_padded(const Shape& shape, int used, double limit, float padding) {
    Floats values = draw(shape, -limit, limit);
    for (int64_t pixel = 0; pixel < shape.pixels(); ++pixel)
      std::fill_n(values.begin() + pixel * shape.c + used, shape.c - used, padding);
    return values;
  }

  static std::vector<CellState> cell_states(const MaskProblem& problem, const std::vector<int>& offsets) {
    std::vector<CellState> states;
    for (int image = 0; image < problem.mask_shape.n; ++image) {
      for (const MaskLevel& level : problem.levels) {
        const int area = level.shape.h * level.shape.w;
        for (int cell = image * area; cell < (image + 1) * area; ++cell) {
          const int target = level.matches[cell];
          states.push_back({.target = offsets[image] + std::max(target, 0), .alignment = target >= 0 ? 0.5F : 0});
        }
      }
    }
    return states;
  }
};

OP_SUITE(MaskLosses, MaskLossTest, each_backend());
OP_SUITE(MaskVectors, MaskLossTest, each_target());

TEST_P(MaskVectors, TakeAnyNumberOfPrototypes) {
  for (const int prototypes : {5, 32, 72})
    EXPECT_GT(check(MaskOp::instance, draw_problem({.prototypes = prototypes})).term(MaskOp::instance), 1);
}

TEST_P(MaskVectors, TakeAnyNumberOfClasses) {
  for (const int classes : {1, 29}) check(MaskOp::semantic, draw_problem({.classes = classes, .height = 25}));
  check(MaskOp::semantic, draw_problem({.classes = 270, .height = 2, .width = 3, .matched = 0.5}));
}

TEST_P(MaskLosses, ACrowdThatMatchesEveryCellGivesTheSameBitsWithAnyThreadCount) {
  const MaskProblem problem =
      draw_problem({.targets = {3, 90}, .prototypes = 8, .height = 15, .width = 17, .matched = 1, .largest = 0.2});
  EXPECT_GT(problem.match_count(), 600);
  for (const MaskOp which : {MaskOp::instance, MaskOp::semantic}) {
    const cpu::ScopedThreadCount one(1);
    const Result first = check(which, problem);
    const cpu::ScopedThreadCount three(3);
    const Result second = run(which, problem, {});
    EXPECT_TRUE(std::ranges::equal(first.record.sums, second.record.sums));
    for (size_t i = 0; i < first.gradients.size(); ++i) EXPECT_TRUE(same_bits(first.gradients[i], second.gradients[i]));
  }
}

TEST_P(MaskLosses, ABoxHoldsThePixelsOnItsTopAndLeftSidesAndMayHoldNone) {
  MaskProblem problem = draw_problem({.targets = {5}, .prototypes = 8, .height = 8, .width = 16, .matched = 0.2});
  problem.targets[0] = {{0, {0.5F, 0.5F, 0.25F, 0.5F}},
                        {0, {0.5F, 0.5F, 1, 1}},
                        {0, {0.51F, 0.53F, 0.01F, 0.01F}},
                        {0, {0.5F, 0.5F, 0, 0.5F}},
                        {0, {1.5F, -0.5F, 0.2F, 0.2F}}};
  check(MaskOp::instance, problem);
}

TEST_P(MaskLosses, WithoutMatchesTheyAreZero) {
  for (const MaskOp which : {MaskOp::instance, MaskOp::semantic}) {
    for (const MaskOptions& options : {MaskOptions{.targets = {0, 0}}, MaskOptions{.matched = 0}})
      EXPECT_EQ(check(which, draw_problem(options)).term(which), 0);
  }
}

TEST_P(MaskLosses, GradientsAreOptional) {
  const MaskProblem problem = draw_problem({.prototypes = 40, .height = 5, .width = 4, .matched = 0.3});
  EXPECT_EQ(check(MaskOp::instance, problem, {.prototype_gradient = false}).gradients.size(), problem.levels.size());
  for (const MaskOp which : {MaskOp::instance, MaskOp::semantic})
    EXPECT_GT(check(which, problem, {.gradients = false}).term(which), 1);
}

TEST_P(MaskLosses, LogitsBeyondTheRangeOf16BitsGiveAFiniteLoss) {
  MaskProblem problem = draw_problem({.height = 5, .width = 4, .matched = 0.3});
  for (float& value : problem.prototypes) value *= 256;
  for (float& value : problem.levels[0].coefficients) value *= 128;
  problem.loss_scale = 1;
  EXPECT_GT(check(MaskOp::instance, problem).term(MaskOp::instance), 65504);
}

TEST_P(MaskLosses, AnOverflowIsNeverHidden) {
  for (const float value : {kInfinity, -kInfinity, kNan}) {
    MaskProblem problem = draw_problem({.targets = {1}, .prototypes = 8, .height = 3, .width = 3, .matched = 1});
    problem.targets[0][0].box = {0.5F, 0.5F, 1, 1};
    problem.prototypes[9] = problem.semantic_logits[9] = value;
    for (const MaskOp which : {MaskOp::instance, MaskOp::semantic}) {
      const Result result = run(which, problem, {});
      EXPECT_EQ(result.record.non_finite_batches, 1);
      for (const Floats& gradient : result.gradients) EXPECT_FALSE(all_finite(gradient));
    }
  }
}

TEST_P(MaskLosses, RanksThatShareABatchGetTheWholeBatchsLossAndGradient) {
  for (const std::vector<int>& targets : {std::vector{2, 4, 0, 1, 5}, std::vector{1, 3, 2, 0, 0}}) {
    const MaskProblem problem =
        draw_problem({.targets = targets, .prototypes = 8, .height = 3, .width = 4, .matched = 0.2});
    EXPECT_GT(problem.match_count(), 3);
    for (const MaskOp which : {MaskOp::instance, MaskOp::semantic}) {
      const ExpectedMaskLoss expected = reference(which, problem);
      split_batch(backend(), [&](const RankPart& part, bool sums_are_final) {
        const Result result = run(which, part_of(problem, part), {}, part.peers);
        if (!sums_are_final) return;
        EXPECT_TRUE(matches({result.term(which)}, {expected.term}));
        for (size_t i = 0; i < expected.gradients.size() && !part.is_dummy; ++i)
          EXPECT_TRUE(matches(result.gradients[i], part.of(expected.gradients[i]), dtype()));
      });
    }
  }
}

}  // namespace
}  // namespace yolamp::testing
