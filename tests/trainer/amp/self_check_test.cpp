#include "trainer/amp/self_check.h"

#include "data/loader.h"
#include "kernels/device.h"
#include "models/graph/architecture.h"
#include "models/weights/initialize.h"
#include "tests/support/program.h"
#include "tests/support/tiny_anchor_free.h"
#include "trainer/amp/op_check.h"
#include "trainer/tasks/policy.h"

namespace yolamp::testing {
namespace {

using namespace amp;

// A speed-up of 0 stands for a precision that failed.
AmpReport choice(AmpMode mode, double fp16, double bf16, double fp32 = 1, bool strict = false) {
  const auto timed = [](DType precision, double speedup) {
    return PrecisionCheck{.precision = precision, .checked = true, .usable = speedup > 0, .speedup = speedup};
  };
  AmpReport report{.requested = mode,
                   .checked = true,
                   .checks = {timed(DType::f16, fp16), timed(DType::bf16, bf16), timed(DType::f32, fp32)}};
  choose_precision(report, strict);
  return report;
}

TEST(PrecisionChoice, AutoPrefersFp16UnlessBf16IsOverATenthFaster) {
  EXPECT_EQ(choice(AmpMode::automatic, 2, 2.19).selected, DType::f16);
  EXPECT_EQ(choice(AmpMode::automatic, 2, 2.21).selected, DType::bf16);
  EXPECT_EQ(choice(AmpMode::automatic, 0, 1.01).selected, DType::bf16);
  EXPECT_EQ(choice(AmpMode::automatic, 1.01, 0).selected, DType::f16);
}

TEST(PrecisionChoice, WhatIsSlowerThanFp32IsTakenOnlyOnRequestOrIfFp32Failed) {
  EXPECT_EQ(choice(AmpMode::automatic, 0.5, 0.9).selected, DType::f32);
  EXPECT_EQ(choice(AmpMode::automatic, 0, 0.9).selected, DType::f32);
  EXPECT_EQ(choice(AmpMode::fp16, 0.5, 3).selected, DType::f16);
  EXPECT_EQ(choice(AmpMode::automatic, 0.5, 0, 0).selected, DType::f16);
}

TEST(PrecisionChoice, IsRefusedIfNothingWorksOrAStrictRequestIsNotMet) {
  EXPECT_EQ(choice(AmpMode::fp16, 0, 2).refusal, "");
  EXPECT_EQ(choice(AmpMode::automatic, 0, 2, 1, true).refusal, "");
  EXPECT_TRUE(contains(choice(AmpMode::fp16, 0, 2, 1, true).refusal, {"--amp-strict"}));
  EXPECT_TRUE(contains(choice(AmpMode::automatic, 0, 0, 1, true).refusal, {"--amp-strict"}));
  EXPECT_TRUE(contains(choice(AmpMode::automatic, 0, 0, 0).refusal, {"even in fp32"}));
}

constexpr int kSide = 64;

class NoFalseFailure : public ::testing::Test, public Sandbox {
 protected:
  NoFalseFailure() { write_boxes("boxes", 16); }

  static step::LearnerOptions options_of(const models::Graph& graph) {
    const tasks::TrainingPolicy& policy = tasks::policy_for(graph);
    return {.loss = policy.loss_settings(tasks::default_hyperparameters(policy), graph, InputSpec::square(kSide))};
  }
  static data::LoaderOptions batches(uint64_t seed) {
    return {.input = InputSpec::square(kSide),
            .batch_size = 4,
            .training = true,
            .seed = seed,
            .augmentation = tasks::default_hyperparameters(tasks::yolov5_policy())};
  }
  data::Split boxes() const { return data::load_dataset({.data = path() / "boxes", .val = false}).train; }

  // Each seed has a batch of its own, and fresh weights of its own if none are given.
  void check_ten_seeds(const models::Graph& graph, const data::Split& split,
                       const models::NamedTensors& given = {}) const {
    const models::ParameterLayout layout(graph, backend_->image_channels());
    const step::MemoryBudget budget(*backend_, layout, options_of(graph), InputSpec::square(kSide));
    std::map<DType, std::pair<double, double>> worst;
    for (uint64_t seed = 0; seed < 10; ++seed) {
      const models::NamedTensors weights = given.empty() ? models::fresh_tensors(graph, seed) : given;
      data::LoaderOptions loading = batches(seed);
      loading.task = graph.head.task;
      loading.keypoints = {graph.head.task.keypoints};
      data::Loader loader(split, loading);
      loader.start();
      const CheckSubject subject{*backend_, layout, budget, weights, options_of(graph), step::input_of(*loader.next())};
      for (const DType precision : {DType::f16, DType::bf16}) {
        const PrecisionCheck found = check_precision(subject, precision, {});
        EXPECT_TRUE(found.passed()) << name_of(precision) << ", seed " << seed << ": " << found.reason;
        auto& [op, loss] = worst[precision];
        op = std::max(op, found.error / found.limit);
        loss = std::max(loss, found.loss_error / found.loss_limit);
      }
    }
    for (const auto& [precision, shares] : worst)
      fmt::print("{}: ops reach {:.2f} of their limit, and the loss {:.2f}.\n", name_of(precision), shares.first,
                 shares.second);
  }

  models::NamedTensors briefly_trained(const models::Graph& graph, const data::Split& split) const {
    const models::ParameterLayout layout(graph, backend_->image_channels());
    step::Learner learner(*backend_, layout, step::LearnerState::starting_from(models::fresh_tensors(graph, 0)),
                          options_of(graph));
    data::Loader loader(split, batches(0));
    for (int epoch = 0; epoch < 15; ++epoch) {
      loader.start({epoch});
      while (const data::Batch* batch = loader.next()) {
        learner.accumulate(step::input_of(*batch));
        learner.update({.learning_rates = {0.02F, 0.02F, 0.02F}, .momentum = 0.9F});
      }
    }
    return learner.state().model;
  }

 private:
  std::unique_ptr<Backend> backend_ = kernels::open_cpu_backend(1);
};

TEST_F(NoFalseFailure, ForAFreshYolov5n) {
  check_ten_seeds(models::build_graph(models::find_architecture("yolov5n")), boxes());
}

TEST_F(NoFalseFailure, ForAFreshYolov5s) {
  check_ten_seeds(models::build_graph(models::find_architecture("yolov5s")), boxes());
}

TEST_F(NoFalseFailure, ForAFreshYolov8n) {
  check_ten_seeds(models::build_graph(models::find_architecture("yolov8n")), boxes());
}

TEST_F(NoFalseFailure, ForABrieflyTrainedYolo26n) {
  const models::Graph graph = models::build_graph(models::find_architecture("yolo26n"), {.classes = 2});
  check_ten_seeds(graph, boxes(), briefly_trained(graph, boxes()));
}

// With one cell for each object, some of these losses jump, so the check falls back on images without targets.
TEST_F(NoFalseFailure, ForEachOtherTask) {
  for (const char* head : kTinyTaskHeads) {
    const models::Graph graph = models::build_graph({head, tiny_model_with(head, true)}, {.classes = 3});
    check_ten_seeds(graph, data::load_dataset({.data = "shapes", .val = false, .task = graph.head.task}).train);
  }
}

TEST(OpCheck, ASemanticMapOfManyClassesDoesNotUnderflowInFp16) {
  const models::Graph graph = models::build_graph(
      {"wide",
       "{nc: 80, backbone: [[-1, 1, Conv, [8, 8, 8, 0]]], head: [[[0], 1, Segment26, [nc, 8, 8]]], reg_max: 1}"});
  const std::unique_ptr<Backend> backend = kernels::open_cpu_backend(1);
  const OpCheck found = check_ops(*backend, models::ParameterLayout(graph, backend->image_channels()),
                                  {{1, 640, 640, 3}, models::Mode::training, DType::f16});
  EXPECT_TRUE(found.passed()) << found.failure();
}

TEST_F(NoFalseFailure, ForThePretrainedYolov5n) {
  SKIP_WITHOUT_SHARED();
  check_ten_seeds(models::build_graph(models::find_architecture("yolov5n")),
                  data::load_dataset({.data = shared_path("data/coco128/data.yaml"), .val = false}).train,
                  models::read_weights(shared_path("weights/yolov5n.pt")).tensors);
}

// There are no pretrained weights for it among the reference data.
TEST_F(NoFalseFailure, ForABrieflyTrainedYolov5s) {
  const models::Graph graph = models::build_graph(models::find_architecture("yolov5s"));
  check_ten_seeds(graph, boxes(), briefly_trained(graph, boxes()));
}

}  // namespace
}  // namespace yolamp::testing
