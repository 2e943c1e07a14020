// What training promises for detection holds for oriented boxes, masks and keypoints too.
#include "tests/end_to_end/training.h"
#include "tests/support/faults.h"
#include "tests/support/tiny_anchor_free.h"

namespace yolamp::testing {
namespace {

class TaskTraining : public Training, public ::testing::WithParamInterface<const char*> {
 protected:
  TaskTraining() { write("model.yaml", tiny_model_with(GetParam())); }

  // The last batch has one image.
  static Words few_shapes() { return {"--cfg", "model.yaml", "--data", "shapes", "--fraction", "9", "4", "--noplots"}; }
};

INSTANTIATE_TEST_SUITE_P(, TaskTraining, ::testing::ValuesIn(kTinyTaskHeads), kHeadName);

TEST_P(TaskTraining, ResumesExactlyUnderEveryAugmentation) {
  write("all.yaml",
        "{lrf: 1, nbs: 8, warmup_epochs: 0, degrees: 30, shear: 5, perspective: 0.001, flipud: 0.5, "
        "mixup: 0.3, cutmix: 0.3, copy_paste: 0.3}");
  const Words flags =
      few_shapes() + Words{"--hyp", "all.yaml", "--amp", "fp16", "--imgsz", "64", "96", "--multi-scale"};
  train("whole", flags + Words{"--epochs", "3"});
  train("part", flags + Words{"--epochs", "1"});
  ASSERT_TRUE(run({"train", "--resume", folder("part"), "--epochs", "3"}).ended(0));
  expect_same_bits("part", "whole");
}

TEST_P(TaskTraining, ThreeRanksComputeWhatOneDoes) {
  write("model.yaml", tiny_model_with(GetParam(), true));
  const Words flags = few_shapes() + Words{"--sync-bn", "--set", "nbs=4", "--optimizer", "SGD", "--epochs", "1"};
  train("one", flags);
  ASSERT_TRUE(run(under_rank_variables(3) + Words{"train", "--name", "three"} + tiny_run() + flags).ended(0));
  EXPECT_LT(worst_difference("three", "one", "train/"), 1e-3);
  EXPECT_LT(worst_difference("three", "one", "val/"), 1e-3);
}

TEST_P(TaskTraining, StartsFromADetectorWithOnlyItsOwnLayersFresh) {
  write("detector.yaml", tiny_anchor_free(false));
  train("detector", few_shapes() + Words{"--cfg", "detector.yaml", "--epochs", "1"});
  const std::string log =
      train("task", few_shapes() + Words{"--weights", folder("detector") / "weights/last.safetensors", "--freeze", "10",
                                         "--epochs", "1"});
  EXPECT_TRUE(contains(log, {"Layers for the"}));
  EXPECT_FALSE(contains(log, {"are missing there"}));
  const std::string name = "model.9.cv2.conv.weight";
  const std::vector<float> expected = weights("detector").tensors.at(name).values;
  EXPECT_NEAR(weights("task").tensors.at(name).values.at(0), expected.at(0), 1e-6);
}

}  // namespace
}  // namespace yolamp::testing
