#include "models/weights/safetensors.h"
#include "tests/tools/training.h"

namespace yolamp::testing {
namespace {

using Resume = Training;

TEST_F(Resume, GivesTheBitsOfAnUnbrokenRun) {
  // With a constant rate, a short run is the start of a long one.
  const Words flat_rate{"--set", "lrf=1"};
  for (const Words& flags : {Words{"--image-weights"}, Words{"--optimizer", "AdamW", "--amp", "fp16"}}) {
    std::filesystem::remove_all(path() / "runs");
    train("whole", flat_rate + flags + Words{"--epochs", "7"});
    train("part", flat_rate + flags + Words{"--epochs", "4"});
    std::filesystem::rename(path() / folder("part"), path() / folder("moved"));
    ASSERT_TRUE(
        run({"train", "--resume", folder("moved") / "weights/last.safetensors", "--epochs", "7", "--workers", "0"})
            .ended(0, {"Resuming at epoch 4"}));
    EXPECT_EQ(read(folder("moved") / "results.csv"), read(folder("whole") / "results.csv"));
    EXPECT_EQ(weights("moved").tensors, weights("whole").tensors);
    EXPECT_EQ(weights("moved", "best").tensors, weights("whole", "best").tensors);
  }
}

TEST_F(Resume, AutoStartsOrGoesOnOrIsDone) {
  EXPECT_TRUE(contains(train("a", {"--resume", "auto"}), {"Starting 2 epochs"}));
  EXPECT_TRUE(contains(train("a", {"--resume", "auto"}), {"is finished"}));
  EXPECT_TRUE(contains(train("a", {"--resume", "auto", "--epochs", "3"}), {"Resuming at epoch 2"}));
  EXPECT_TRUE(run({"train", "--resume", "--epochs", "4"}).ended(0, {"Resuming at epoch 3"}));
  EXPECT_FALSE(has(folder("a2")));
}

TEST_F(Resume, RefusesWhatWouldMakeItAnotherRun) {
  EXPECT_TRUE(run({"train", "--resume"}).ended(2, {"no run"}));
  train("a");
  EXPECT_TRUE(
      attempt({"--resume", folder("a"), "--batch-size", "8"}).ended(2, {"--batch-size cannot change", "'4'", "'8'"}));
  EXPECT_TRUE(attempt({"--resume", folder("a"), "--epochs", "1"}).ended(2, {"--epochs can only grow"}));
  write("boxes/labels/000.txt", "");
  EXPECT_TRUE(attempt({"--resume", folder("a"), "--epochs", "3"}).ended(3, {"does not have the images and labels"}));
}

TEST_F(Resume, RefusesADamagedOrNewerCheckpoint) {
  train("a");
  const std::filesystem::path file = path() / folder("a") / "checkpoint.safetensors";
  Safetensors checkpoint = read_safetensors(file);
  checkpoint.tensors.begin()->second.values[0] += 1;
  write_safetensors(file, checkpoint);
  EXPECT_TRUE(run({"train", "--resume"}).ended(3, {"checksum"}));
  checkpoint.metadata["yolamp_format_version"] = "99";
  write_safetensors(file, checkpoint);
  EXPECT_TRUE(run({"train", "--resume"}).ended(3, {"format version 99"}));
}

}  // namespace
}  // namespace yolamp::testing
