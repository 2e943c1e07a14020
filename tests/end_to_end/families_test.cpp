#include "tests/end_to_end/training.h"
#include "tests/support/tiny_anchor_free.h"

namespace yolamp::testing {
namespace {

class Families : public Training {
 protected:
  Families() {
    write("free.yaml", tiny_anchor_free(false));
    write("end_to_end.yaml", tiny_anchor_free(true));
  }
};

TEST_F(Families, BothAnchorFreeHeadsLearn) {
  for (const std::string name : {"free", "end_to_end"}) {
    train(name, {"--cfg", name + ".yaml", "--epochs", "150", "--batch-size", "9", "--noval", "--nosave", "--set",
                 "nbs=9", "--set", "lr0=0.01", "--set", "mosaic=0", "--set", "warmup_epochs=0"});
    EXPECT_GT(results(name).at("metrics/mAP_0.5").back(), 0.8) << name;
    EXPECT_LT(results(name).at("train/dfl_loss").back(), results(name).at("train/dfl_loss").front()) << name;
    const nlohmann::json best = json(name, "summary.json")["metrics"];
    EXPECT_EQ(best["fitness"], best["map50_95"]);
  }
}

TEST_F(Families, EachPrecisionPassesTheSelfCheckAndFollowsFp32) {
  for (const std::string model : {"free", "end_to_end"}) {
    train(model, {"--cfg", model + ".yaml"});
    for (const std::string precision : {"fp16", "bf16"}) {
      train(model + precision, {"--cfg", model + ".yaml", "--amp", precision, "--amp-strict"});
      const double expected = results(model).at("train/cls_loss").back();
      EXPECT_NEAR(results(model + precision).at("train/cls_loss").back(), expected, 0.05 * expected)
          << model << precision;
    }
  }
}

TEST_F(Families, TheAutomaticOptimizerIsLoggedAndAGivenRateWins) {
  EXPECT_TRUE(contains(train("a", {"--cfg", "free.yaml"}), {"chose AdamW", "lr0 0.001667"}));
  EXPECT_TRUE(contains(train("b", {"--cfg", "free.yaml", "--set", "lr0=0.003"}), {"chose AdamW", "lr0 0.003"}));
  ASSERT_TRUE(run({"train", "--config", folder("a") / "opt.yaml", "--name", "c"}).ended(0));
  EXPECT_EQ(weights("c").tensors, weights("a").tensors);
}

TEST_F(Families, AnotherFamilysHyperparametersAreRefused) {
  EXPECT_TRUE(attempt({"--cfg", "free.yaml", "--hyp", "hyp.scratch-low"}).ended(2, {"'obj'", "hyp.anchor-free"}));
  EXPECT_TRUE(attempt({"--hyp", "hyp.anchor-free"}).ended(2, {"YOLOv8", "hyp.scratch-low"}));
}

TEST_F(Families, ClosingTheMosaicChangesOnlyTheLastEpochs) {
  train("open", {"--cfg", "free.yaml", "--epochs", "3", "--close-mosaic", "0"});
  train("closed", {"--cfg", "free.yaml", "--epochs", "3", "--close-mosaic", "1"});
  EXPECT_EQ(results("open").at("train/box_loss")[1], results("closed").at("train/box_loss")[1]);
  EXPECT_NE(results("open").at("train/box_loss")[2], results("closed").at("train/box_loss")[2]);
}

TEST_F(Families, GradientsPendingAtAnEpochsEndSurviveAResume) {
  // An update takes four batches, and an epoch has three.
  const Words flags{"--cfg", "free.yaml", "--amp",  "fp16",  "--set",
                    "lrf=1", "--set",     "nbs=16", "--set", "warmup_epochs=0"};
  train("whole", flags + Words{"--epochs", "5"});
  train("part", flags);
  ASSERT_TRUE(run({"train", "--resume", folder("part"), "--epochs", "5"}).ended(0));
  EXPECT_EQ(
      json("whole", "summary.json")["updates"].get<int>() + json("whole", "summary.json")["skipped_updates"].get<int>(),
      3);
  EXPECT_EQ(weights("part").tensors, weights("whole").tensors);
}

TEST_F(Families, FrozenLayersKeepTheirStatistics) {
  train("a", {"--cfg", "free.yaml", "--freeze", "2"});
  const models::NamedTensors tensors = weights("a").tensors;
  for (const float mean : tensors.at("model.1.bn.running_mean").values) EXPECT_EQ(mean, 0);
  EXPECT_NE(tensors.at("model.2.bn.running_mean").values[0], 0);
}

TEST_F(Families, WeightsBringTheirSppfsActivationToAnotherCfg) {
  write("old.yaml", tiny_anchor_free(false) + "sppf_activation: true\n");
  train("old", {"--cfg", "old.yaml"});
  train("new", {"--cfg", "free.yaml", "--weights", folder("old") / "weights/last.safetensors"});
  EXPECT_TRUE(contains(weights("new").architecture, {"sppf_activation: true"}));
}

TEST_F(Families, AnSppfWithAShortcutTakesNoActivationFromAPlainOne) {
  std::string plain = tiny_anchor_free(false);
  write("plain.yaml", plain.replace(plain.find("3, 3, true"), 10, "3"));
  train("plain", {"--cfg", "plain.yaml"});
  ASSERT_TRUE(contains(weights("plain").architecture, {"sppf_activation: true"}));
  train("new", {"--cfg", "free.yaml", "--weights", folder("plain") / "weights/last.safetensors"});
  EXPECT_EQ(weights("new").architecture, read("free.yaml"));
}

TEST_F(Families, ExportWarnsOfTheActivationThatAStateDictCannotCarry) {
  for (const std::string arguments : {"32, 3", "32, 3, 3, true"}) {
    for (const bool activated : {false, true}) {
      write("model.yaml", fmt::format("nc: 2\nsppf_activation: {}\nhead: [[[1], 1, Detect, [nc]]]\n"
                                      "backbone: [[-1, 1, Conv, [32, 8, 8, 0]], [-1, 1, SPPF, [{}]]]",
                                      activated, arguments));
      train("a", {"--cfg", "model.yaml", "--epochs", "1", "--exist-ok"});
      const Outcome outcome =
          run({"yolamp", "export", "--weights", folder("a") / "weights/last.safetensors", "--output", "a.safetensors"});
      ASSERT_TRUE(outcome.ended(0));
      const char* fix = activated ? "model.model[1].cv1.act = model.model[1].cv2.act" : "cv1.act = torch.nn.Identity()";
      EXPECT_EQ(static_cast<bool>(contains(outcome.err, {"activation in SPPF"})), activated != (arguments == "32, 3"));
      EXPECT_EQ(static_cast<bool>(contains(outcome.err, {fix})), activated != (arguments == "32, 3"));
    }
  }
}

TEST_F(Families, NoEnd2EndChangesWhatValidationScoresButNotWhatIsLearned) {
  const Words flags{"--cfg", "end_to_end.yaml", "--epochs", "40",    "--batch-size", "9",     "--noval",        "--set",
                    "nbs=9", "--set",           "lr0=0.01", "--set", "mosaic=0",     "--set", "warmup_epochs=0"};
  train("one", flags);
  train("many", flags + Words{"--no-end2end"});
  EXPECT_EQ(weights("many").tensors, weights("one").tensors);
  EXPECT_EQ(results("many").at("val/box_loss"), results("one").at("val/box_loss"));
  const auto logged = [&](const std::string& name) { return results(name).at("metrics/mAP_0.5").back(); };
  const auto scored = [&](const Words& more) {
    const Outcome val = run(Words{"yolamp", "val", "--weights", folder("many") / "weights/last.safetensors", "--data",
                                  "boxes/data.yaml", "--device", "cpu", "--json"} +
                            more);
    return nlohmann::json::parse(val.out).at("map50").get<double>();
  };
  EXPECT_GT(std::abs(logged("many") - logged("one")), 0.01);
  EXPECT_NEAR(scored({"--no-end2end"}), logged("many"), 1e-3);
  EXPECT_NEAR(scored({}), logged("one"), 1e-3);
}

TEST_F(Families, NoEnd2EndHasNoEffectOnAModelWithOneBranch) {
  for (const std::string model : {"free", "tiny"}) {
    train(model, {"--cfg", model + ".yaml"});
    EXPECT_FALSE(contains(train(model + "-flag", {"--cfg", model + ".yaml", "--no-end2end"}), {"end2end"}));
    expect_same_bits(model, model + "-flag");
  }
}

TEST_F(Families, WeightsGivenAsCfgAreSentToTheirOwnFlag) {
  EXPECT_TRUE(run({"yolamp", "train", "--cfg", "yolo11n.pt"}).ended(2, {"--cfg yolo11n.pt", "--weights"}));
}

}  // namespace
}  // namespace yolamp::testing
