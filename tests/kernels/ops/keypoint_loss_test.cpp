#include "kernels/keypoint_loss.h"

#include <algorithm>

#include "kernels/device.h"
#include "tests/kernels/ops/harness/op_test.h"
#include "tests/kernels/ops/harness/split_batch.h"
#include "tests/kernels/ops/reference/keypoint_loss.h"

namespace yolamp::testing {
namespace {

using namespace kernels;

struct KeypointOptions {
  KeypointShape shape{17, 3};
  bool as_yolo26 = false;
  std::vector<int> matches = {4, 3};  // how many each image has
};

// The cells are assigned at random, so these tests do not depend on the assigner.
class KeypointLossTest : public OpTest {
 protected:
  struct Result {
    Floats terms;
    std::vector<Floats> grad_logits, grad_sigmas, grad_flow;
  };
  struct Call {
    Backend* backend = nullptr;
    const RankPart* part = nullptr;
    bool gradients = true;
    float earlier = 0;  // what the flow's gradients hold
    int frozen = -1;    // a parameter of the flow
  };

  // The padding channels hold NaN, and the first object has no labelled keypoint.
  KeypointProblem draw_problem(const KeypointOptions& options) {
    const auto [count, values] = options.shape;
    const auto images = static_cast<int>(options.matches.size());
    KeypointProblem problem{.extras = {TaskKind::pose, count * values, values, options.as_yolo26},
                            .settings = {.keypoint_gain = 12, .visibility_gain = 0.75F, .likelihood_gain = 1.5F},
                            .weight = 0.75F,
                            .loss_scale = 4};
    for (const auto [height, width, stride] : {std::array{10, 14, 8}, std::array{5, 7, 16}}) {
      KeypointLevel& level = problem.levels.emplace_back();
      level.shape = level.sigma_shape = {images, height, width};
      level.logits = draw_with_padding(level.shape, count * values);
      level.sigmas = draw_with_padding(level.sigma_shape, count * 2);
      level.objects.assign(level.shape.pixels(), -1);
      level.stride = static_cast<float>(stride);
    }
    const auto between = [&](double low, double high) { return static_cast<float>(random().uniform(low, high)); };
    // The likelihood has a kink where a prediction is exact.
    const auto near = [&](float place) {
      return place + (random().chance(0.5) ? between(0.05, 1) : between(-1, -0.05));
    };
    for (int image = 0; image < images; ++image) {
      for (int match = 0; match < options.matches[image]; ++match) {
        KeypointLevel& level = problem.levels[match % 2];
        const int x = random().below(level.shape.w);
        const int y = random().below(level.shape.h);
        const int pixel = (image * level.shape.h + y) * level.shape.w + x;
        level.objects[pixel] = static_cast<int>(problem.objects.size());
        for (int i = 0; i < count; ++i) {
          const float* logits = &level.logits[pixel * level.shape.c + i * values];
          problem.keypoints.push_back({near(centre_of(x) + logits[0]) / static_cast<float>(level.shape.w),
                                       near(centre_of(y) + logits[1]) / static_cast<float>(level.shape.h),
                                       between(0.1, 0.4),
                                       static_cast<int>(!problem.objects.empty() && random().chance(0.75))});
        }
        problem.objects.push_back({0, {0.5F, 0.5F, between(0.3, 0.9), between(0.3, 0.9)}});
      }
    }
    for (int net = 0; net < kFlowNets && options.as_yolo26; ++net) {
      for (const auto [inputs, outputs] : {std::array{2, 64}, std::array{64, 64}, std::array{64, 2}}) {
        problem.flow.push_back(draw_matrix(outputs, inputs, round_up(inputs, kChannelAlignment)));
        problem.flow.push_back(draw_matrix(outputs, 1, 1));
      }
    }
    return problem;
  }

  // Gives an image's cells nearly the right keypoints and small sigmas, which makes their likelihood loss negative.
  static void make_confident(KeypointProblem& problem, int image) {
    const int count = problem.extras.keypoints();
    for (KeypointLevel& level : problem.levels) {
      const auto [images, height, width, channels] = level.shape;
      for (int pixel = image * height * width; pixel < (image + 1) * height * width; ++pixel) {
        for (int i = 0; i < count && level.objects[pixel] >= 0; ++i) {
          const float* logits = &level.logits[pixel * channels + i * problem.extras.keypoint_values];
          TargetKeypoint& truth = problem.keypoints[level.objects[pixel] * count + i];
          truth.x = (centre_of(pixel % width) + logits[0] + 0.04F) / static_cast<float>(width);
          truth.y = (centre_of(pixel / width % height) + logits[1] - 0.04F) / static_cast<float>(height);
          std::fill_n(&level.sigmas[pixel * level.sigma_shape.c + 2 * i], 2, -3.F);
        }
      }
    }
  }

  // The index in the first level's sigmas of a labelled keypoint's.
  static size_t a_sigma_that_counts(const KeypointProblem& problem) {
    const KeypointLevel& level = problem.levels[0];
    const int count = problem.extras.keypoints();
    for (size_t at = 0;; ++at) {
      const int object = level.objects.at(at / count);
      if (object >= 0 && problem.keypoints[static_cast<size_t>(object) * count + at % count].labelled == 1)
        return at / count * level.sigma_shape.c + 2 * (at % count);
    }
  }

  Result run(const KeypointProblem& problem, const Call& call) {
    Backend& device = call.backend != nullptr ? *call.backend : backend();
    const auto own = [&](const auto& whole) { return call.part != nullptr ? call.part->of(whole) : whole; };
    const auto upload = [&](std::vector<GuardedTensor>& kept, Shape shape, const Floats& values) {
      return kept.emplace_back(device, dtype(), shape, values, kPacked).view();
    };
    std::vector<GuardedTensor> inputs;
    std::vector<GuardedTensor> grad_logits;
    std::vector<GuardedTensor> grad_sigmas;
    std::vector<GuardedTensor> grad_flow;
    op::KeypointLikelihood op{{.head = {.classes = 1, .bins = 1, .extras = problem.extras}}};
    for (const KeypointLevel& level : problem.levels) {
      const Shape shape = own(level.shape);
      const Tensor unread = upload(inputs, {shape.n, shape.h, shape.w, kChannelAlignment}, {});
      op.operands.head.levels.push_back({.boxes = unread,
                                         .scores = unread,
                                         .stride = level.stride,
                                         .extras = upload(inputs, shape, own(level.logits)),
                                         .grad_extras = call.gradients ? upload(grad_logits, shape, {}) : Tensor{}});
      if (problem.flow.empty()) continue;
      op.sigmas.push_back(
          {upload(inputs, own(level.sigma_shape), own(level.sigmas)), upload(grad_sigmas, own(level.sigma_shape), {})});
    }
    for (int i = 0; i < std::ssize(problem.flow); ++i) {
      const Shape shape{1, 1, 1, static_cast<int>(problem.flow[i].size())};
      float* values = inputs.emplace_back(device, DType::f32, shape, problem.flow[i], kPacked).floats();
      float* gradient =
          grad_flow.emplace_back(device, DType::f32, shape, Floats(shape.c, call.earlier), kPacked).floats();
      Flow::Layer& layer = op.flow.layers[i / 6][i / 2 % 3];
      FlowParameter& parameter = i % 2 == 0 ? layer.weight : layer.bias;
      parameter = {values, i == call.frozen ? nullptr : gradient};
    }

    const AnchorFreeGrid grid = grid_of(op.operands.head);
    std::vector<CellState> states(grid.cells());
    for (int level = 0; level < grid.level_count; ++level) {
      int pixel = 0;
      for (const int object : own(problem.levels[level].objects))
        states[grid.index_of(level, pixel++)] = {.target = object, .alignment = object >= 0 ? 1e-30F : 0};
    }
    const auto cells = Buffer<CellState>::of(device, states);
    const auto totals = Buffer<AssignmentTotals>::single(device, {0, static_cast<float>(problem.matches())});
    const auto objects = Buffer<Target>::of(device, problem.objects);
    const auto keypoints = Buffer<TargetKeypoint>::of(device, problem.keypoints);
    const auto scale = Buffer<float>::single(device, problem.loss_scale);
    const auto record = Buffer<LossRecord>::zeros(device, 1);
    const Buffer<std::byte> workspace(
        device, op::LikelihoodWorkspace::bytes_for(grid.images, grid.cells(), problem.extras.keypoints()));
    op.workspace = workspace.data();
    op.operands = {op.operands.head,
                   {.rows = objects.data(), .keypoints = keypoints.data()},
                   {cells.data(), nullptr, totals.data()},
                   problem.settings,
                   problem.weight,
                   call.gradients ? scale.data() : nullptr,
                   record.data()->pending,
                   call.part != nullptr ? call.part->peers : op::Peers{}};
    device.run(op::KeypointLoss{op.operands});
    if (!problem.flow.empty()) device.run(op);
    device.run(op::RecordLoss{record.data(), op.operands.peers});

    const LossRecord losses = record.get();
    for (const GuardedTensor& input : inputs) EXPECT_TRUE(input.unchanged());
    return {{losses.last + kKeypointTerm, losses.last + kLikelihoodTerm + 1},
            values_in(grad_logits),
            values_in(grad_sigmas),
            values_in(grad_flow)};
  }

  ExpectedKeypointLoss check(const KeypointProblem& problem) {
    ExpectedKeypointLoss expected = reference_loss(problem, dtype());
    const Result result = run(problem, {});
    EXPECT_TRUE(matches(result.terms, expected.terms));
    expect_each(result.grad_logits, expected.grad_logits, dtype());
    expect_each(result.grad_sigmas, expected.grad_sigmas, dtype());
    expect_each(result.grad_flow, expected.grad_flow, DType::f32);
    return expected;
  }

  // Each rank gets its images' gradients, and the flow's gradients of the ranks add up to the whole batch's.
  ExpectedKeypointLoss check_split(const KeypointProblem& problem) {
    ExpectedKeypointLoss expected = reference_loss(problem, dtype());
    std::vector<Floats> sums;
    sums.reserve(problem.flow.size());
    for (const Floats& parameter : problem.flow) sums.emplace_back(parameter.size());
    split_batch(backend(), [&](const RankPart& part, bool sums_are_final) {
      const Result result = run(problem, {.part = &part});
      if (!sums_are_final) return;
      EXPECT_TRUE(matches(result.terms, expected.terms));
      if (part.is_dummy) return;
      for (size_t level = 0; level < problem.levels.size(); ++level) {
        EXPECT_TRUE(matches(result.grad_logits[level], part.of(expected.grad_logits[level]), dtype()));
        EXPECT_TRUE(matches(result.grad_sigmas[level], part.of(expected.grad_sigmas[level]), dtype()));
      }
      for (size_t i = 0; i < sums.size(); ++i)
        std::ranges::transform(sums[i], result.grad_flow[i], sums[i].begin(), std::plus());
    });
    expect_each(sums, expected.grad_flow, DType::f32);
    return expected;
  }

  static void expect_each(const std::vector<Floats>& actual, const std::vector<Expectation>& expected, DType format) {
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(matches(actual[i], expected.at(i), format)) << "tensor " << i;
  }

 private:
  static std::vector<Floats> values_in(const std::vector<GuardedTensor>& tensors) {
    std::vector<Floats> values(tensors.size());
    std::ranges::transform(tensors, values.begin(), &GuardedTensor::values);
    return values;
  }

  // Also sets the channels of `shape`.
  Floats draw_with_padding(Shape& shape, int used) {
    shape.c = round_up(used, kChannelAlignment);
    Floats values = draw(shape, -1, 1);
    for (int64_t pixel = 0; pixel < shape.pixels(); ++pixel)
      std::fill_n(values.begin() + pixel * shape.c + used, shape.c - used, kNan);
    return values;
  }

  // These weights are large enough to make the flow far from linear.
  Floats draw_matrix(int rows, int columns, int pitch) {
    Floats matrix(static_cast<size_t>(round_up(rows, kChannelAlignment)) * pitch, kNan);
    for (ptrdiff_t row = 0; row < rows; ++row)
      std::ranges::copy(draw_floats(columns, -0.2, 0.2), matrix.begin() + row * pitch);
    return matrix;
  }
};

OP_SUITE(KeypointLosses, KeypointLossTest, each_backend());
// The flow computes in fp32 whatever the logits are.
OP_SUITE(KeypointFlow, KeypointLossTest, each_backend({DType::f32}));
OP_SUITE(KeypointFlowTiles, KeypointLossTest, each_target({DType::f32}));

TEST_P(KeypointLosses, MatchTheReferenceWithAndWithoutVisibility) {
  for (const KeypointShape shape : {KeypointShape{17, 3}, {5, 2}, {1, 3}})
    EXPECT_GT(check(draw_problem({.shape = shape, .matches = {30, 0, 9}})).points, 20);
}

TEST_P(KeypointLosses, NeedNoGradientsInValidation) {
  KeypointProblem problem = draw_problem({.as_yolo26 = true});
  problem.flow.clear();
  EXPECT_TRUE(matches(run(problem, {.gradients = false}).terms, reference_loss(problem, dtype()).terms));
}

TEST_P(KeypointLosses, HaveALikelihoodTermInYolo26) {
  const ExpectedKeypointLoss expected = check(draw_problem({.as_yolo26 = true}));
  EXPECT_GT(expected.points, kFlowTile);
  EXPECT_GT(expected.terms[2].value, 1);
}

TEST_P(KeypointLosses, DoNotHideASigmaThatIsNotFinite) {
  KeypointProblem problem = draw_problem({.shape = {3, 3}, .as_yolo26 = true});
  const size_t at = a_sigma_that_counts(problem);
  problem.levels[0].sigmas[at] = kInfinity;
  const Result result = run(problem, {});
  EXPECT_TRUE(std::isnan(result.terms[2]));
  EXPECT_TRUE(std::isnan(result.grad_sigmas[0][at]));
}

TEST_P(KeypointFlowTiles, MatchTheReferenceWithoutVisibility) {
  EXPECT_GT(check(draw_problem({.shape = {5, 2}, .as_yolo26 = true})).points, 10);
}

TEST_P(KeypointFlow, GivesZerosWithoutMatchesOrLabelledKeypoints) {
  for (const int matches : {0, 1}) EXPECT_EQ(check(draw_problem({.as_yolo26 = true, .matches = {matches}})).points, 0);
}

TEST_P(KeypointFlow, AWorkerTakesSeveralTilesOfACrowd) {
  EXPECT_GT(check(draw_problem({.shape = {40, 2}, .as_yolo26 = true, .matches = {21}})).points, 8 * kFlowTile);
}

TEST_P(KeypointFlow, ClipsTheResidualOfATinySigma) {
  KeypointProblem problem = draw_problem({.shape = {3, 3}, .as_yolo26 = true});
  const size_t at = a_sigma_that_counts(problem);
  problem.levels[0].sigmas[at] = -12;
  problem.levels[0].sigmas[at + 1] = -120;
  // Residuals of 100 would saturate tanh, whose slope then has few good bits in fp32.
  for (size_t first_layer = 0; first_layer < problem.flow.size(); first_layer += 6) {
    for (float& weight : problem.flow[first_layer]) weight /= 64;
  }
  EXPECT_EQ(check(problem).grad_sigmas[0][at + 1].value, 0);
}

TEST_P(KeypointFlow, AddsToTheGradientsThatAreNotFrozen) {
  constexpr int kFrozen = 8;
  const KeypointProblem problem = draw_problem({.shape = {3, 3}, .as_yolo26 = true});
  std::vector<Expectation> expected = reference_loss(problem, dtype()).grad_flow;
  for (size_t i = 0; i < expected.size(); ++i) {
    for (Expected& gradient : expected[i]) gradient = i == kFrozen ? 0.5 : gradient + 0.5;
  }
  expect_each(run(problem, {.earlier = 0.5F, .frozen = kFrozen}).grad_flow, expected, DType::f32);
}

// The first rank has the first three images.
TEST_P(KeypointFlow, ARankWithANegativeLossLearnsIfTheWholeBatchHasAPositiveOne) {
  KeypointProblem problem = draw_problem({.shape = {3, 3}, .as_yolo26 = true, .matches = {2, 0, 0, 3, 3}});
  make_confident(problem, 0);
  const ExpectedKeypointLoss expected = check_split(problem);
  EXPECT_LT(expected.likelihood_sums[0], 0);
  EXPECT_GT(expected.terms[2].value, 0);
}

TEST_P(KeypointFlow, NoRankLearnsFromANegativeLossOfTheWholeBatch) {
  KeypointProblem problem = draw_problem({.shape = {3, 3}, .as_yolo26 = true, .matches = {12, 0, 0, 1, 0}});
  make_confident(problem, 0);
  const ExpectedKeypointLoss expected = check_split(problem);
  EXPECT_GT(expected.likelihood_sums[3], 0);
  EXPECT_EQ(expected.terms[2].value, 0);
}

TEST_P(KeypointFlow, HasTheSameBitsWithAnyNumberOfThreads) {
  const KeypointProblem problem = draw_problem({.as_yolo26 = true, .matches = {6, 6}});
  // On a GPU, this compares two runs.
  const auto run_with = [&](int threads) {
    const std::unique_ptr<Backend> cpu = open_cpu_backend(threads);
    return run(problem, {.backend = GetParam().gpu ? nullptr : cpu.get()});
  };
  const Result first = run_with(1);
  const Result second = run_with(3);
  EXPECT_TRUE(same_bits(first.terms, second.terms));
  EXPECT_EQ(first.grad_sigmas, second.grad_sigmas);
  EXPECT_EQ(first.grad_flow, second.grad_flow);
}

}  // namespace
}  // namespace yolamp::testing
