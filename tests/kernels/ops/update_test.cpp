#include <algorithm>
#include <numbers>

#include "kernels/muon.h"
#include "tests/kernels/ops/harness/op_test.h"

namespace yolamp::testing {
namespace {

using namespace kernels;

struct Sizes {
  std::array<int, kParameterGroups> groups = {2056, 24, 40};
  int statistics = 264;
  std::vector<op::WeightMatrices> matrices = {{16, 40, 2, {0, 1280}}, {40, 16, 1, {640}}};  // only for MuSGD
  std::vector<uint8_t> boosted;

  int parameters() const { return groups[0] + groups[1] + groups[2]; }
};

UpdateSettings settings_for(OptimizerKind kind) {
  return {.kind = kind,
          .learning_rates = {0.01F, 0.03F, 0.1F},
          .momentum = 0.937F,
          .weight_decay = 0.05F,
          .max_gradient_norm = 10,
          .ema_decay = 0.99F,
          .ema_ramp = 3,
          .boosted_rates = {0.04F, 0.07F, 0.2F}};
}

constexpr std::array kOptimizers{OptimizerKind::sgd, OptimizerKind::adam, OptimizerKind::adamw};
constexpr UpdateState kScaled{.loss_scale = 1024, .min_loss_scale = 1, .max_loss_scale = 65536};

// The optimizers as their papers give them, with clipping by the whole norm and a moving average that ramps up.
struct Textbook {
  Expectation values, first_moments, second_moments, average_values, average_statistics;
  int updates = 0;

  // Returns the gradient's norm.
  Expected step(const Sizes& sizes, const UpdateSettings& settings, const Floats& gradients, const Floats& statistics) {
    ++updates;
    Expected norm = std::sqrt(dot(gradients, gradients));
    norm.error = 8 * kUlp * norm.value;
    const Expected clip = norm.value > settings.max_gradient_norm ? settings.max_gradient_norm / (norm + 1e-6) : 1;
    const Expected keep = rounded(settings.ema_decay * (1 - std::exp(-updates / double{settings.ema_ramp})), 0);
    const Expected first_bias = rounded(1 - std::pow(double{settings.momentum}, updates), 0);
    const Expected second_bias = rounded(1 - std::pow(double{0.999F}, updates), 0);
    size_t i = 0;
    for (int group = 0; group < kParameterGroups; ++group) {
      const Expected rate = settings.learning_rates[group];
      const Expected decay = group == kConvWeights ? settings.weight_decay : 0;
      for (const size_t end = i + sizes.groups[group]; i < end; ++i) {
        Expected gradient = gradients[i] * clip;
        if (settings.kind == OptimizerKind::adamw) {
          values[i] = values[i] * (1 - rate * decay);
        } else {
          gradient = gradient + decay * values[i];
        }
        if (settings.kind == OptimizerKind::sgd) {
          first_moments[i] = settings.momentum * first_moments[i] + gradient;
          values[i] = values[i] - rate * (gradient + settings.momentum * first_moments[i]);
        } else {
          first_moments[i] = settings.momentum * first_moments[i] + (1. - settings.momentum) * gradient;
          second_moments[i] = 0.999F * second_moments[i] + (1. - 0.999F) * gradient * gradient;
          values[i] = values[i] -
                      rate * (first_moments[i] / first_bias) / (square_root(second_moments[i] / second_bias) + 1e-8);
        }
        average_values[i] = keep * average_values[i] + (1 - keep) * values[i];
      }
    }
    for (i = 0; i < statistics.size(); ++i) {
      average_statistics[i] = keep * average_statistics[i] + (1 - keep) * statistics[i];
    }
    return norm;
  }
};

class UpdateTest : public OpTest {
 protected:
  struct Arenas {
    Sizes sizes;
    GuardedTensor values, gradients, first_moments, second_moments, average_values, working_copy;
    GuardedTensor statistics, staged_statistics, average_statistics;
    Buffer<UpdateState> state;

    // Everything that an overflow must leave unchanged.
    std::vector<Floats> lasting() const {
      return {values.values(),       first_moments.values(), second_moments.values(),    average_values.values(),
              working_copy.values(), statistics.values(),    average_statistics.values()};
    }
  };

  Arenas make_arenas(const Sizes& sizes, const UpdateState& state) {
    const int count = sizes.parameters();
    const Floats zeros(count, 0);
    return {sizes,
            floats(draw_floats(count, -1, 1)),
            floats(zeros),
            floats(zeros),
            floats(zeros),
            floats(draw_floats(count, -1, 1)),
            blank({1, 1, 1, count}),
            floats(draw_floats(sizes.statistics, -1, 1)),
            blank_floats(sizes.statistics),
            floats(draw_floats(sizes.statistics, -1, 1)),
            Buffer<UpdateState>::single(backend(), state)};
  }

  // Scales `gradients` as a backward pass would have, and runs one update.
  UpdateState update(const Arenas& arenas, const UpdateSettings& settings, Floats gradients, const Floats& statistics) {
    const float scale = arenas.state.get().loss_scale;
    for (float& gradient : gradients) gradient *= scale;
    if (!gradients.empty()) backend().upload(arenas.gradients.data(), gradients.data(), gradients.size() * 4);
    if (!statistics.empty())
      backend().upload(arenas.staged_statistics.data(), statistics.data(), statistics.size() * 4);
    const auto device_settings = Buffer<UpdateSettings>::single(backend(), settings);
    const auto& groups = arenas.sizes.groups;
    const auto boosted = Buffer<uint8_t>::of(backend(), arenas.sizes.boosted);
    std::span<const op::WeightMatrices> matrices;
    if (settings.kind == OptimizerKind::musgd) matrices = arenas.sizes.matrices;
    int64_t most = 0;
    for (const op::WeightMatrices& batch : matrices) most = std::max(most, MuonWorkspace::floats_for(batch));
    const GuardedTensor workspace = blank_floats(static_cast<int>(most));
    backend().run(
        op::Update{.group_ends = {groups[0], groups[0] + groups[1], arenas.sizes.parameters()},
                   .values = arenas.values.floats(),
                   .gradients = arenas.gradients.floats(),
                   .first_moments = arenas.first_moments.floats(),
                   .second_moments = settings.kind == OptimizerKind::sgd ? nullptr : arenas.second_moments.floats(),
                   .average_values = arenas.average_values.floats(),
                   .working_copy = dtype() == DType::f32 ? nullptr : arenas.working_copy.data(),
                   .working_dtype = dtype(),
                   .statistics_count = arenas.sizes.statistics,
                   .statistics = arenas.statistics.floats(),
                   .staged_statistics = arenas.staged_statistics.floats(),
                   .average_statistics = arenas.average_statistics.floats(),
                   .settings = device_settings.data(),
                   .state = arenas.state.data(),
                   .boosted = boosted.data(),
                   .matrices = matrices,
                   .workspace = workspace.floats()});
    EXPECT_EQ(std::ssize(workspace.values()), most);  // which checks the memory around it
    EXPECT_TRUE(same_bits(arenas.gradients.values(), Floats(gradients.size(), 0)));
    EXPECT_TRUE(same_bits(arenas.staged_statistics.values(), arenas.statistics.values()));
    return arenas.state.get();
  }

  // One update for each of `norms`, with a gradient of about that length.
  void check_steps(OptimizerKind kind, const Sizes& sizes, const UpdateState& start, const std::vector<double>& norms) {
    const Arenas arenas = make_arenas(sizes, start);
    const int count = sizes.parameters();
    Textbook book{exactly(arenas.values.values()),
                  Expectation(count),
                  Expectation(count),
                  exactly(arenas.average_values.values()),
                  exactly(arenas.average_statistics.values()),
                  start.updates};
    UpdateSettings settings = settings_for(kind);
    for (const double norm : norms) {
      SCOPED_TRACE(fmt::format("optimizer {}, update {}", static_cast<int>(kind), book.updates));
      const double reach = norm * std::sqrt(3. / std::max(count, 1));
      const Floats gradients = draw_floats(count, -reach, reach);
      const Floats statistics = draw_floats(sizes.statistics, -1, 1);
      const UpdateState state = update(arenas, settings, gradients, statistics);
      EXPECT_TRUE(matches({state.gradient_norm}, {book.step(sizes, settings, gradients, statistics)}));
      EXPECT_TRUE(state.updates == book.updates && state.skipped == 0);
      EXPECT_TRUE(arenas.values.holds(book.values));
      EXPECT_TRUE(arenas.first_moments.holds(book.first_moments));
      EXPECT_TRUE(arenas.second_moments.holds(book.second_moments));
      EXPECT_TRUE(arenas.average_values.holds(book.average_values));
      EXPECT_TRUE(arenas.average_statistics.holds(book.average_statistics));
      EXPECT_TRUE(same_bits(arenas.statistics.values(), statistics));
      if (dtype() != DType::f32) {
        EXPECT_TRUE(arenas.working_copy.holds(exactly(arenas.values.values())));
      }
      for (float& rate : settings.learning_rates) rate *= 0.8F;
    }
  }
};

OP_SUITE(Update, UpdateTest, each_target());

TEST_P(Update, FollowsTheTextbookWithAndWithoutClipping) {
  for (const OptimizerKind kind : kOptimizers) check_steps(kind, {}, kScaled, {2, 300, 9, 11, 1e-5, 0});
}

TEST_P(Update, UnscalesByTheScaleOfTheBackwardPassWhileItGrows) {
  UpdateState state = kScaled;
  state.growth_interval = 1;
  check_steps(OptimizerKind::sgd, {}, state, {2, 2, 30});
}

TEST_P(Update, TakesTheNormOfGradientsWhoseScaledSquaresOverflow) {
  check_steps(OptimizerKind::sgd, {}, {.loss_scale = 0x1p40F, .max_loss_scale = 0x1p40F}, {1e12});
}

TEST_P(Update, ContinuesFromALateUpdate) { check_steps(OptimizerKind::adamw, {}, {.updates = 100'000}, {2, 2}); }

TEST_P(Update, AnyCountMayBeZero) {
  for (const Sizes& sizes : {Sizes{{0, 8, 24}, 8}, {{8, 0, 8}, 0}, {{40, 8, 0}, 2056}, {{0, 0, 0}, 8}}) {
    check_steps(OptimizerKind::sgd, sizes, kScaled, {2, 20});
    check_steps(OptimizerKind::adam, sizes, kScaled, {2});
  }
}

TEST_P(Update, AnOverflowChangesNothingButTheState) {
  for (const OptimizerKind kind :
       {OptimizerKind::sgd, OptimizerKind::adam, OptimizerKind::adamw, OptimizerKind::musgd}) {
    const Sizes sizes;
    const Arenas arenas = make_arenas(sizes, kScaled);
    Floats gradients = draw_floats(sizes.parameters(), -1, 1);
    Floats statistics = draw_floats(sizes.statistics, -1, 1);
    update(arenas, settings_for(kind), gradients, statistics);
    const std::vector<Floats> before = arenas.lasting();
    statistics = draw_floats(sizes.statistics, -1, 1);
    int skipped = 0;
    for (const auto& [place, poison] : {std::pair{&gradients.front(), kInfinity},
                                        {&gradients[2061], kNan},
                                        {&gradients.back(), -kInfinity},
                                        {&statistics.front(), kNan},
                                        {&statistics.back(), kInfinity}}) {
      const float finite = std::exchange(*place, poison);
      const UpdateState state = update(arenas, settings_for(kind), gradients, statistics);
      *place = finite;
      ++skipped;
      EXPECT_TRUE(state.updates == 1 && state.skipped == skipped && state.skipped_in_a_row == skipped);
      const std::vector<Floats> after = arenas.lasting();
      for (size_t i = 0; i < after.size(); ++i) EXPECT_TRUE(same_bits(after[i], before[i])) << "arena " << i;
    }
  }
}

TEST_P(Update, ARunWithASkippedUpdateEndsOnTheSameBitsAsOneWithout) {
  const Sizes sizes;
  const Floats gradients = draw_floats(sizes.parameters(), -1, 1);
  const Floats statistics = draw_floats(sizes.statistics, -1, 1);
  const Random start = random();
  const auto finish = [&](bool overflows) {
    random() = start;
    const Arenas arenas = make_arenas(sizes, kScaled);
    const UpdateSettings settings = settings_for(OptimizerKind::adam);
    update(arenas, settings, gradients, statistics);
    if (overflows) update(arenas, settings, Floats(gradients.size(), kInfinity), statistics);
    update(arenas, settings, gradients, statistics);
    return arenas.lasting();
  };
  const std::vector<Floats> plain = finish(false);
  const std::vector<Floats> interrupted = finish(true);
  for (size_t i = 0; i < plain.size(); ++i) EXPECT_TRUE(same_bits(interrupted[i], plain[i])) << "arena " << i;
}

// Matrices that share their singular vectors, which are cosines. So the reference for Muon needs no matrix product, and
// follows only the singular values. The last three rows and columns are padding.
struct CosineMatrix {
  int rows, columns;
  int64_t offset;
  std::vector<double> momenta = std::vector<double>(5);

  void write(const std::vector<double>& singular_values, Floats& all) const {
    const auto cosine = [](size_t order, int i, int size) {
      return i < size ? std::sqrt(2. / size) *
                            std::cos(std::numbers::pi * (i + 0.5) * (1. + static_cast<double>(order)) / size)
                      : 0;
    };
    for (int i = 0; i < rows * columns; ++i) {
      double sum = 0;
      for (size_t k = 0; k < singular_values.size(); ++k)
        sum += singular_values[k] * cosine(k, i / columns, rows - 3) * cosine(k, i % columns, columns - 3);
      all[offset + i] = static_cast<float>(sum);
    }
  }

  std::vector<double> orthogonalized(std::vector<double> values, double beta) {
    double squares = 0;
    for (size_t k = 0; k < values.size(); ++k) {
      momenta[k] = std::lerp(values[k], momenta[k], beta);
      values[k] = std::lerp(values[k], momenta[k], beta);
      squares += values[k] * values[k];
    }
    for (double& s : values) {
      s /= std::sqrt(squares) + 1e-7;
      for (int i = 0; i < 5; ++i) s = 3.4445 * s - 4.7750 * std::pow(s, 3) + 2.0315 * std::pow(s, 5);
    }
    return values;
  }
};

OP_SUITE(MuSgd, UpdateTest, each_backend({DType::f32, DType::f16}));

TEST_P(MuSgd, MovesEachMatrixAlongItsSingularVectorsAndThenTakesSgdsStep) {
  // Nine columns are a depthwise convolution's. The last batch is larger than a tile on the CPU, and than a block's
  // share on a GPU.
  constexpr float kTallGain = 2;
  Sizes sizes{
      .groups = {2064 + 136 * 200, 24, 40},
      .matrices = {{16, 40, 2, {0, 1280}}, {40, 16, 1, {640}, kTallGain}, {16, 9, 1, {1920}}, {200, 136, 1, {2064}}}};
  std::vector<CosineMatrix> matrices{{16, 40, 0}, {40, 16, 640}, {16, 40, 1280}, {16, 9, 1920}, {200, 136, 2064}};
  const int count = sizes.parameters();
  sizes.boosted.resize(count / 8);
  std::fill(&sizes.boosted[1280 / 8], &sizes.boosted[1920 / 8], 1);
  sizes.boosted[sizes.groups[0] / 8] = sizes.boosted.back() = 1;
  const Arenas arenas = make_arenas(sizes, kScaled);
  const UpdateSettings settings = settings_for(OptimizerKind::musgd);
  Expectation values = exactly(arenas.values.values());
  Expectation velocities(count);
  for (int step = 0; step < 3; ++step) {
    Floats gradients(count);
    std::ranges::copy(draw_floats(64, -0.5, 0.5), gradients.end() - 64);
    Floats directions(count);
    for (CosineMatrix& matrix : matrices) {
      const std::vector<double> singular_values{random().uniform(1, 2), random().uniform(-1, 1), 0.3, 0.04, 1e-3};
      matrix.write(singular_values, gradients);
      matrix.write(matrix.orthogonalized(singular_values, settings.momentum), directions);
    }
    update(arenas, settings, gradients, Floats(sizes.statistics));
    for (int i = 0; i < count; ++i) {
      const int group = i < sizes.groups[0] ? kConvWeights : i < count - sizes.groups[2] ? kNormWeights : kBiases;
      const double rate = (sizes.boosted[i / 8] != 0 ? settings.boosted_rates : settings.learning_rates)[group];
      const double gain = i >= 640 && i < 1280 ? kTallGain : 1;
      // The iteration magnifies fp32's rounding about 500 times, but leaves padding exactly zero.
      values[i] = values[i] - 0.2 * gain * rate * Expected(directions[i], directions[i] != 0 ? 500 * kUlp : 0);
      const Expected gradient = gradients[i] + values[i] * (group == kConvWeights ? settings.weight_decay : 0);
      velocities[i] = settings.momentum * velocities[i] + gradient;
      values[i] = values[i] - rate * (gradient + settings.momentum * velocities[i]);
    }
    EXPECT_TRUE(arenas.values.holds(values)) << "update " << step;
    EXPECT_TRUE(dtype() == DType::f32 || arenas.working_copy.holds(exactly(arenas.values.values())));
  }
}

OP_SUITE(LossScale, UpdateTest, each_backend({DType::f16}));

TEST_P(LossScale, DoublesAfterAnIntervalAndHalvesOnOverflowWithinItsBounds) {
  const auto scales = [&](const UpdateState& start, std::string_view steps) {
    const Arenas arenas = make_arenas({{8, 0, 0}, 0}, start);
    Floats history;
    for (const char step : steps) {
      const UpdateState state = update(arenas, {}, Floats(8, step == 'x' ? kNan : 1), {});
      EXPECT_EQ(state.skipped_in_a_row > 0, step == 'x');
      history.push_back(state.loss_scale);
    }
    return history;
  };
  const UpdateState dynamic{.loss_scale = 8, .min_loss_scale = 2, .max_loss_scale = 16, .growth_interval = 2};
  EXPECT_EQ(scales(dynamic, "....."), (Floats{8, 16, 16, 16, 16}));
  EXPECT_EQ(scales(dynamic, ".x..xxx.."), (Floats{8, 4, 4, 8, 4, 2, 2, 2, 4}));
  EXPECT_EQ(scales({.growth_interval = 1}, "..x."), (Floats{1, 1, 1, 1}));
}

OP_SUITE(LargeUpdate, UpdateTest, each_backend({DType::f16}));

TEST_P(LargeUpdate, ReachesEveryParameter) {
  check_steps(OptimizerKind::sgd, {{2'400'008, 10'008, 10'024}, 20'008}, kScaled, {50});
}

}  // namespace
}  // namespace yolamp::testing
