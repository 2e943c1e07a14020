// Oriented boxes, masks and keypoints, from training to detection.
#include "tests/end_to_end/training.h"
#include "tests/support/faults.h"
#include "tests/support/tiny_anchor_free.h"
#include "tests/support/videos.h"

namespace yolamp::testing {
namespace {

struct TaskCase {
  std::string name;
  std::string head;      // the end of a model YAML's last row
  std::string metric;    // the key of the second one
  std::string geometry;  // the key in detect's JSON
  std::string drawn;     // in the report
  std::string data_keys;
  std::string tower_bias;  // of the logits that only this task has
};

class TaskRuns : public Training {
 protected:
  void write_model(const std::string& head) const { write("model.yaml", tiny_model_with(head)); }
  static Words on_shapes(int epochs) {
    return {"--cfg", "model.yaml", "--data", "shapes", "--batch-size", "8", "--epochs", std::to_string(epochs)};
  }
  static std::string best(const std::string& name) { return folder(name) / "weights/best.safetensors"; }
  Outcome use(const std::string& command, const std::string& file, const Words& flags) const {
    return run(Words{"yolamp", command, "--weights", file, "--device", "cpu", "--json"} + flags);
  }
  // The part of a report under a heading.
  std::string section(const std::string& name, const std::string& heading) const {
    const std::string page = read(folder(name) / "report.html");
    const size_t start = page.find("<h2>" + heading);
    return page.substr(start, page.find("<h2>", start + 1) - start);
  }
};

class EachTask : public TaskRuns, public ::testing::WithParamInterface<TaskCase> {
 protected:
  EachTask() { write_model(GetParam().head); }

  void expect_val_scores_as_training_did() const {
    const Outcome val = use("val", best("a"), {"--data", "shapes", "--single-cls"});
    ASSERT_TRUE(val.ended(0));
    const nlohmann::json scores = nlohmann::json::parse(val.out);
    const nlohmann::json summary = json("a", "summary.json").at("metrics");
    EXPECT_GT(scores.at("map50"), 0.6);
    EXPECT_NEAR(scores.at("map50_95"), summary.at("map50_95"), 1e-4);
    const std::string& metric = GetParam().metric;
    if (metric.empty()) return;
    const double second = summary.at(metric).at("map50_95");
    EXPECT_GT(scores.at(metric).at("map50"), 0.6);
    EXPECT_NEAR(scores.at(metric).at("map50_95"), second, 1e-4);
    EXPECT_TRUE(scores.at("classes").at(0).contains(metric));
    EXPECT_DOUBLE_EQ(summary.at("fitness"), summary.at("map50_95").get<double>() + second);
    EXPECT_NEAR(results("a").at("metrics/" + metric + "_mAP_0.5:0.95").back(), second, 1e-6);
    EXPECT_TRUE(contains(section("a", "Scores"), {metric + " mAP50-95"}));
  }

  void expect_detections_train_again() const {
    const Outcome detect = use("detect", best("a"),
                               {"--source", folder("a") / "shapes.jpg", "--conf", "0.01", "--save-txt", "--save-crop"});
    ASSERT_TRUE(detect.ended(0));
    EXPECT_FALSE(nlohmann::json::parse(detect.out).at(0).at("detections").at(0).at(GetParam().geometry).empty());
    write("again/images/shapes.jpg", read(folder("a") / "shapes.jpg"));
    write("again/labels/shapes.txt", read("runs/detect/exp/labels/shapes.txt"));
    write("again/data.yaml", "train: images\nval: images\nnames: [a]\n" + GetParam().data_keys);
    EXPECT_FALSE(read("again/labels/shapes.txt").empty());
    train("b", {"--cfg", "model.yaml", "--data", "again/data.yaml", "--epochs", "1"});
  }

  void expect_the_checkpoint_holds_the_shapes() const {
    const std::string before = section("a", "Predictions beside");
    const size_t predicted = before.find("<use href");
    EXPECT_LT(before.find(GetParam().drawn), predicted);
    EXPECT_LT(before.find(GetParam().drawn, predicted), before.find("Predicted:"));
    EXPECT_TRUE(contains(section("a", "What the model is shown"), {GetParam().drawn}));
    std::filesystem::remove(path() / folder("a") / "report.html");
    ASSERT_TRUE(
        signal_when("TERM", "test -e runs/train/a/report.html", {"train", "--resume", folder("a"), "--epochs", "9999"})
            .ended(75));
    EXPECT_EQ(section("a", "Predictions beside"), before);
  }

  void expect_an_overflow_of_its_own_outputs_is_noticed() const {
    models::Weights large = weights("a");
    std::ranges::fill(large.tensors.at(GetParam().tower_bias).values, 1e5F);
    models::write_weights(path() / "large.safetensors", large);
    EXPECT_TRUE(
        use("detect", "large.safetensors", {"--source", "boxes/images", "--half", "--no-self-check", "--nosave"})
            .ended(0, {"made again in fp32"}));
  }

  void expect_each_frame_of_a_video_has_its_shapes() const {
    SKIP_WITHOUT_FFMPEG();
    ffmpeg(*this, "-loop 1 -i runs/train/a/shapes.jpg -frames:v 3 clip.mp4");
    const Outcome detect = use("detect", best("a"), {"--source", "clip.mp4", "--save-txt", "--name", "clip"});
    ASSERT_TRUE(detect.ended(0));
    EXPECT_TRUE(nlohmann::json::parse(detect.out).at(2).at("detections").at(0).contains(GetParam().geometry));
    EXPECT_FALSE(read("runs/detect/clip/labels/clip_3.txt").empty());
    EXPECT_EQ(ffprobe(*this, "runs/detect/clip/clip.mp4", "nb_read_frames"), "3");
  }
};

TEST_P(EachTask, LearnsTheShapesAndIsScoredUsedAndReported) {
  write("quick.yaml", "{nbs: 8, lr0: 0.01, warmup_epochs: 0, mosaic: 0}");
  train("a", on_shapes(2) + Words{"--hyp", "quick.yaml", "--optimizer", "AdamW", "--single-cls", "--noval"});
  expect_val_scores_as_training_did();
  expect_detections_train_again();
  expect_an_overflow_of_its_own_outputs_is_noticed();
  expect_the_checkpoint_holds_the_shapes();
  expect_each_frame_of_a_video_has_its_shapes();
}

INSTANTIATE_TEST_SUITE_P(Tasks, EachTask,
                         ::testing::Values(TaskCase{"obb", "OBB26, [nc, 1]", "", "xywhr", "<polygon class='box'", "",
                                                    "model.10.cv4.0.2.bias"},
                                           TaskCase{"segment", "Segment, [nc, 8, 16]", "mask", "polygon",
                                                    "<path class='mask'", "", "model.10.proto.cv3.bn.bias"},
                                           TaskCase{"pose", "Pose, [nc, [3, 3]]", "pose", "keypoints",
                                                    "<circle class='keypoint'", "kpt_shape: [3, 3]\n",
                                                    "model.10.cv4.0.2.bias"}),
                         [](const auto& task) { return task.param.name; });

TEST_F(TaskRuns, MasksAndKeypointsRefuseTiles) {
  for (const auto& [name, head] : {std::pair{"masks", "Segment, [nc, 8, 16]"}, {"keypoints", "Pose, [nc, [3, 3]]"}}) {
    write_model(head);
    EXPECT_TRUE(attempt(on_shapes(1) + Words{"--tile", "64"}).ended(2, {"--tile 64", name, "--tile 0"}));
    train(name, on_shapes(1) + Words{"--fraction", "0.02", "--noplots"});
    EXPECT_TRUE(use("val", best(name), {"--data", "shapes", "--tile", "64"}).ended(2, {"--tile 64", name}));
    EXPECT_TRUE(use("detect", best(name), {"--source", "boxes/images", "--tile", "64"}).ended(2, {"--tile 64", name}));
  }
  EXPECT_FALSE(has("runs/train/exp"));
  EXPECT_FALSE(has("runs/detect"));
}

TEST_F(TaskRuns, RanksThatShareTilesScoreOrientedBoxesAsOneRankDoes) {
  write_model("OBB, [nc, 1]");
  write_boxes("wide", 4, 200, 120);
  write_as_diamonds("wide");
  const Words tiles{"--cfg", "model.yaml", "--data", "wide/data.yaml", "--tile", "96", "--single-cls"};
  train("start", tiles + Words{"--set", "nbs=4", "--epochs", "30", "--noval", "--nosave", "--noplots"});
  write("still.yaml", "{lr0: 0, warmup_bias_lr: 0}");
  const Words flags = tiles + Words{"--weights", best("start"), "--hyp", "still.yaml", "--epochs", "1", "--sync-bn"};
  train("one", flags);
  ASSERT_TRUE(run(under_rank_variables(3) + Words{"train", "--name", "three"} + tiny_run() + flags).ended(0));
  EXPECT_GT(results("one").at("metrics/mAP_0.5").back(), 0.1);
  EXPECT_LT(worst_difference("three", "one", "metrics/"), 1e-3);
}

}  // namespace
}  // namespace yolamp::testing
