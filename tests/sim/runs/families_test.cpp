#include "tests/sim/runs/simulated_run.h"
#include "tests/support/tiny_anchor_free.h"

namespace yolamp::testing {
namespace {

using SimulatedFamily = SimulatedRun;

TEST_F(SimulatedFamily, TrainsInEachPrecisionUnderTheSelfCheckAsTheCpuDoes) {
  for (const bool end_to_end : {false, true}) {
    write("model.yaml", tiny_anchor_free(end_to_end));
    train("cpu", {"--cfg", "model.yaml", "--epochs", "1", "--exist-ok"});
    for (const auto& [flags, tolerance] :
         {std::pair{Words{"--no-tf32"}, 1e-3}, std::pair{Words{"--amp", "fp16", "--amp-strict"}, 0.02},
          std::pair{Words{"--amp", "bf16", "--amp-strict"}, 0.1}}) {
      ASSERT_TRUE(train_on(faulty(""), Words{"--cfg", "model.yaml"} + flags).ended(0));
      for (const char* column : {"train/box_loss", "train/dfl_loss", "train/cls_loss"}) {
        const double expected = results("cpu").at(column)[0];
        EXPECT_NEAR(results("exp").at(column)[0], expected, tolerance * expected) << column << ' ' << flags.back();
      }
    }
  }
}

class SimulatedTask : public SimulatedRun, public ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, SimulatedTask, ::testing::ValuesIn(kTinyTaskHeads), kHeadName);

TEST_P(SimulatedTask, TrainsInFp16UnderTheSelfCheckAndReplaysGraphsAsTheCpuDoes) {
  write("model.yaml", tiny_model_with(GetParam()));
  const Words flags{"--cfg", "model.yaml", "--data",   "shapes", "--fraction",
                    "12",    "4",          "--epochs", "1",      "--deterministic"};
  train("cpu", flags);
  ASSERT_TRUE(train_on(faulty(""), flags + Words{"--amp", "fp16", "--amp-strict"}).ended(0));
  EXPECT_LT(worst_difference("exp", "cpu", "train/"), 0.02);
  ASSERT_TRUE(train_on(faulty(""), flags + Words{"--amp", "fp16", "--no-cuda-graph", "--name", "launched"}).ended(0));
  expect_same_bits("exp", "launched");
}

TEST_F(SimulatedFamily, ACardThatGetsAttentionWrongIsNotTrusted) {
  write("model.yaml", tiny_anchor_free(false));
  EXPECT_TRUE(train_on(faulty("{kind: nan, kernel: softmax}"), {"--cfg", "model.yaml"})
                  .ended(4, {"cannot be trusted", "attention"}));
}

}  // namespace
}  // namespace yolamp::testing
