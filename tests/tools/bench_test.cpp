#include "tests/tools/training.h"

namespace yolamp::testing {
namespace {

using Bench = Training;

TEST_F(Bench, ReportsTheStepItsOpsAndTheYardstick) {
  const Outcome outcome =
      run({"yolamp", "bench", "--cfg", "tiny.yaml", "--imgsz", "64", "--batch-size", "2", "--device", "cpu", "--json"});
  ASSERT_TRUE(outcome.ended(0));
  const auto result = nlohmann::json::parse(outcome.out);
  EXPECT_NEAR(result.at("images_per_s").get<double>() * result.at("step_ms").get<double>(), 2000, 1e-6);
  EXPECT_GT(result.at("peak_memory_mb").get<double>(), 0);
  EXPECT_GT(result.at("onednn_ms").get<double>(), 0);
  std::map<std::string, int> calls;
  for (const auto& op : result.at("ops")) calls[op.at("op")] = op.at("calls");
  // The model has 13 convolutions, and the first needs no gradient of its input.
  EXPECT_EQ(calls["conv_forward"], 13);
  EXPECT_EQ(calls["conv_dgrad"], 12);
}

}  // namespace
}  // namespace yolamp::testing
