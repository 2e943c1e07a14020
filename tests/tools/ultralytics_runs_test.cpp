// Whole runs in Ultralytics' form, and with the options that it needs.
#include "tests/end_to_end/training.h"
#include "tests/support/tiny_anchor_free.h"

namespace yolamp::testing {
namespace {

class UltralyticsRuns : public Training {
 protected:
  UltralyticsRuns() { write("free.yaml", tiny_anchor_free(false)); }

  static Words line(const Words& more) {
    return Words{"yolamp",  "detect",   "train",      "model=free.yaml", "data=boxes/data.yaml", "imgsz=64",
                 "batch=4", "epochs=2", "device=cpu", "amp=False",       "plots=False"} +
           more;
  }
  nlohmann::json summary(const Words& more) const {
    const Outcome outcome = run(line(more + Words{"--json"}));
    EXPECT_TRUE(outcome.ended(0));
    return nlohmann::json::parse(outcome.out);
  }
};

TEST_F(UltralyticsRuns, BothFormsTrainTheSameWeights) {
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(run(line({"optimizer=SGD", "lr0=0.02", "seed=3"})).ended(0));
  train("ours", {"--cfg", "free.yaml", "--optimizer", "SGD", "--set", "lr0=0.02", "--seed", "3", "--fit-short-run"});
  EXPECT_EQ(read("runs/detect/train-2/results.csv"), read(folder("ours") / "results.csv"));
  EXPECT_EQ(models::read_weights(path() / "runs/detect/train/weights/last.safetensors").tensors,
            weights("ours").tensors);
}

TEST_F(UltralyticsRuns, FineTuningKeepsTheTrainedSizeAndAResumeItsOptions) {
  train("first", {"--cfg", "free.yaml", "--imgsz", "96", "--epochs", "1"});
  EXPECT_TRUE(run({"train", "model=" + (folder("first") / "weights/last.safetensors").string(), "data=boxes",
                   "epochs=1", "device=cpu"})
                  .ended(0, {"at 96 pixels"}));
  EXPECT_TRUE(run({"yolamp", "train", "resume", "model=runs/detect/train/weights/last.safetensors", "epochs=2"})
                  .ended(0, {"Resuming at epoch 1"}));
}

TEST_F(UltralyticsRuns, AStoppedRunIsResumedByItsLastPtAndNoOtherRunIs) {
  const std::string weights = "runs/detect/train/weights/";
  ASSERT_TRUE(
      signal_when("TERM", "test -e " + weights + "last.safetensors", line({"epochs=100000", "patience=0"})).ended(75));
  EXPECT_TRUE(run({"yolamp", "val", "model=" + weights + "best.pt"}).ended(3, {"Until then, use", "best.safetensors"}));
  EXPECT_TRUE(run({"train", "resume", "model=other.pt"}).ended(2, {"cannot change when a run is resumed"}));
  const Words resume{"train", "resume", "model=" + weights + "last.pt"};
  EXPECT_TRUE(run(resume + Words{"time=1e-9"}).ended(2, {"the length of the whole run"}));
  EXPECT_TRUE(
      signal_when("TERM", "grep -q Resuming runs/detect/train/train.log", resume).ended(75, {"Resuming at epoch"}));

  write("theirs/args.yaml", "mode: train");
  write("theirs/weights/last.pt", "");
  EXPECT_TRUE(run({"train", "resume", "model=theirs/weights/last.pt"}).ended(2, {"Ultralytics began this run"}));
}

TEST_F(UltralyticsRuns, ResumeAloneFindsTheNewestRunOfAnyTask) {
  ASSERT_TRUE(run(line({"epochs=1"})).ended(0));
  write("turned.yaml", "nc: 1\nbackbone: [[-1, 1, Conv, [8, 8, 8, 0]]]\nhead: [[[0], 1, OBB, [nc, 1]]]");
  ASSERT_TRUE(run(line({"obb", "model=turned.yaml", "data=shapes", "fraction=4", "epochs=1", "angle=2"})).ended(0));
  EXPECT_TRUE(contains(read("runs/obb/train/hyp.yaml"), {"angle: 2"}));
  EXPECT_TRUE(run({"train", "resume", "epochs=2", "angle=3"}).ended(2, {"angle"}));
  EXPECT_TRUE(run({"train", "resume", "epochs=2"}).ended(0, {"Resuming at epoch 1", "runs/obb/train"}));
  EXPECT_TRUE(run({"yolamp", "detect", "train", "resume", "epochs=2"}).ended(0, {"runs/detect/train"}));
}

TEST_F(UltralyticsRuns, ALongRunTakesMuSgdInTheirFormAndSgdInOurs) {
  const auto log_of = [&](const std::string& folder, const Words& words) {
    const Outcome stopped = signal_when("TERM", "test -e " + folder + "/weights/last.safetensors", words);
    EXPECT_TRUE(stopped.ended(75));
    return stopped.err;
  };
  EXPECT_TRUE(contains(log_of("runs/detect/train", line({"epochs=20000", "patience=0", "momentum=0.95"})),
                       {"chose MuSGD for a long run, with lr0 0.01 and momentum 0.95"}));
  const Words ours{"--cfg", "free.yaml", "--epochs", "20000", "--patience", "0", "--auto-rates"};
  EXPECT_TRUE(contains(log_of("runs/train/exp", Words{"train"} + tiny_run() + ours), {"chose SGD for a long run"}));
}

TEST_F(UltralyticsRuns, ARequeuedRunKeepsTheRecipeThatItBeganWith) {
  ASSERT_TRUE(run(line({"resume=auto", "fit_short_run=False", "long_run_optimizer=SGD"})).ended(0));
  ASSERT_TRUE(run(line({"resume=auto", "epochs=3"})).ended(0, {"Resuming at epoch 2"}));
  EXPECT_TRUE(contains(read("runs/detect/train/opt.yaml"), {"fit_short_run: false"}));
}

TEST_F(UltralyticsRuns, ValFindsTheDataOfTheRun) {
  ASSERT_TRUE(run(line({})).ended(0));
  const Outcome scored = run({"yolamp", "val", "model=runs/detect/train/weights/best.pt", "device=cpu", "--json"});
  ASSERT_TRUE(scored.ended(0));
  EXPECT_EQ(nlohmann::json::parse(scored.out).at("boxes"), 9);
}

TEST_F(UltralyticsRuns, ARateIsIgnoredOnlyIfTheOptimizerIsReallyChosen) {
  write("tuned.yaml", "lr0: 0.02");
  EXPECT_TRUE(
      run(line({"name=auto", "momentum=0.8", "--hyp", "tuned.yaml"})).ended(0, {"ignores lr0=0.02, momentum=0.8"}));
  EXPECT_TRUE(contains(read("runs/detect/auto/hyp.yaml"), {"lr0: 0.001667\n"}));
  EXPECT_TRUE(run(line({"name=anchors", "model=tiny.yaml", "lr0=0.02", "box=7.5"})).ended(0, {"box 7.5 looks like"}));
  EXPECT_TRUE(contains(read("runs/detect/anchors/hyp.yaml"), {"lr0: 0.02\n"}));
}

TEST_F(UltralyticsRuns, ATimedRunFinishesAndIsNotStartedAgain) {
  const Words timed{"time=0.0005", "epochs=1",   "optimizer=SGD", "warmup_epochs=0",
                    "lrf=0",       "patience=0", "resume=auto"};
  const nlohmann::json result = summary(timed);
  EXPECT_EQ(result.at("status"), "finished");
  // How many epochs fit depends on the machine's load, and so is not checked.
  const std::vector<double> rates = read_csv("runs/detect/train/results.csv").at("x/lr1");
  EXPECT_EQ(rates.size(), result.at("epochs"));
  EXPECT_EQ(rates.front(), 0.01);
  EXPECT_TRUE(run(line(timed)).ended(0, {"is finished", "More --hours"}));
}

TEST_F(UltralyticsRuns, AnEpochIsCutShortWhenTheTimeIsUp) {
  const nlohmann::json result = summary({"time=1e-9", "val=False", "batch=1", "nbs=1"});
  EXPECT_EQ(result.at("status"), "finished");
  EXPECT_EQ(result.at("epochs"), 1);
  EXPECT_EQ(result.at("updates"), 1);
  EXPECT_TRUE(has("runs/detect/train/weights/best.safetensors"));
}

TEST_F(UltralyticsRuns, AStockRateIsIgnoredInTheirFormAndWarnedAboutInOurs) {
  write("tuned.yaml", "lr0: 0.01\nbox: 6.5\ncls_pw: 0.3\ncutmix: 0.01\nclose_mosaic: 9");
  EXPECT_TRUE(run(line({"cfg=tuned.yaml"})).ended(0, {"cls_pw 0.3 weights"}));
  EXPECT_TRUE(contains(read("runs/detect/train/hyp.yaml"), {"lr0: 0.001667\n", "box: 6.5\n"}));
  EXPECT_TRUE(contains(train("ours", {"--cfg", "free.yaml", "--hyp", "tuned.yaml"}),
                       {"lr0 0.01 is 6 times", "cls_pw 0.3 weights"}));
  EXPECT_TRUE(contains(read(folder("ours") / "hyp.yaml"), {"lr0: 0.01\n"}));
}

TEST_F(UltralyticsRuns, ClassesKeepOnlyTheirLabels) {
  train("chosen", {"--classes", "green"});
  train("merged", {"--classes", "1", "--single-cls"});
  const Words val{"yolamp",   "val", "--weights", folder("chosen") / "weights/last.safetensors", "--data", "boxes",
                  "--device", "cpu", "--json"};
  const auto scores = nlohmann::json::parse(run(val + Words{"--classes", "0"}).out);
  EXPECT_EQ(scores.at("images"), 9);
  EXPECT_EQ(scores.at("boxes"), 6);
  EXPECT_TRUE(run(val + Words{"--classes", "gren"}).ended(2, {"Did you mean 'green'?"}));

  for (const int red : {0, 1, 3, 4, 6, 7}) write(fmt::format("boxes/labels/{:03}.txt", red), "");
  train("erased");
  train("erased_and_merged", {"--single-cls"});
  expect_same_bits("chosen", "erased");
  expect_same_bits("merged", "erased_and_merged");
  EXPECT_TRUE(attempt({"--classes", "red"}).ended(3, {"no box of these classes"}));
}

TEST_F(UltralyticsRuns, FractionKeepsTheFirstImages) {
  train("share", {"--fraction", "0.5"});
  train("count", {"--fraction", "4"});
  write("boxes/first.txt", "./images/000.bmp\n./images/001.bmp\n./images/002.bmp\n./images/003.bmp\n");
  write("boxes/data.yaml", "train: first.txt\nval: images\nnames: [red, green]\n");
  train("listed");
  expect_same_bits("share", "listed");
  expect_same_bits("count", "listed");
  for (const char* bad : {"0", "1.5", "half"})
    EXPECT_TRUE(attempt({"--fraction", bad}).ended(2, {"--fraction must be"}));
}

}  // namespace
}  // namespace yolamp::testing
