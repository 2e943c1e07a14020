#include <nlohmann/json.hpp>

#include "models/export/onnx/model.h"
#include "models/graph/architecture.h"
#include "models/weights/initialize.h"
#include "tests/support/program.h"
#include "tests/support/tiny_anchor_free.h"

namespace yolamp::testing {
namespace {

namespace fs = std::filesystem;
using Dimensions = std::vector<models::OnnxDimension>;

class ExportCommand : public ::testing::Test {
 protected:
  ExportCommand() {
    box_.write_tiny_model();
    const ConfigText architecture = models::find_architecture(box_ / "tiny.yaml");
    models::write_weights(box_ / "best.safetensors", {models::fresh_tensors(models::build_graph(architecture), 0),
                                                      architecture.text,
                                                      {"it's", "a\\b\n\xFF"},
                                                      InputSpec::square(96)});
  }

  Outcome run(const Words& flags) const {
    return box_.run(Words{"yolamp", "export", "--weights", "best.safetensors"} + flags);
  }

  Sandbox box_;
};

TEST_F(ExportCommand, WritesOnnxBesideTheWeightsAtTheTrainedSize) {
  const Outcome outcome = run({"--json"});
  ASSERT_TRUE(outcome.ended(0));
  const auto result = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(result.at("output"), "best.onnx");
  EXPECT_LT(result.at("max_error").get<double>(), 1e-5);
  const models::OnnxModel model = models::read_onnx(box_ / "best.onnx");
  EXPECT_EQ(model.opset, 12);
  EXPECT_EQ(model.input.shape, (Dimensions{1, 3, 96, 96}));
  EXPECT_EQ(model.outputs.at(0).shape, (Dimensions{1, 2 * (12 * 12 + 6 * 6), 7}));
  EXPECT_EQ(model.metadata.at("names"), "{0: \"it's\", 1: 'a\\\\b\\x0a\uFFFD'}");

  ASSERT_TRUE(run({"--output", "again.onnx"}).ended(0));
  EXPECT_TRUE(box_.read("again.onnx") == box_.read("best.onnx"));
}

TEST_F(ExportCommand, TakesTheFlagsOfYolov5sScript) {
  ASSERT_TRUE(run({"--include", "onnx", "--img",  "64",  "100",     "--batch-size", "3",          "--half",   "--nms",
                   "--max-det", "7",    "--conf", "0.5", "--opset", "17",           "--simplify", "--device", "0",
                   "--project", "p",    "--name", "n"})
                  .ended(0, {"100 is rounded up to 128"}));
  const models::OnnxModel model = models::read_onnx(box_ / "p/n/best.onnx");
  EXPECT_EQ(model.opset, 17);
  EXPECT_EQ(model.input.type, models::OnnxType::f16);
  EXPECT_EQ(model.input.shape, (Dimensions{3, 3, 64, 128}));
  EXPECT_EQ(model.outputs.at(0).shape, (Dimensions{3, 7, 6}));
  EXPECT_TRUE(contains(model.metadata.at("args"), {"'nms': True, 'conf': 0.5, 'iou': 0.45"}));
}

TEST_F(ExportCommand, SaysThatUltralyticsMisreadsAnAnchorBasedFileWithoutNms) {
  EXPECT_TRUE(run({}).ended(0, {"ultralytics.YOLO()", "misread", "--nms"}));
  for (const Words& flags : {Words{"--nms"}, Words{"--output", "torch.safetensors"}}) {
    const Outcome outcome = run(flags);
    EXPECT_TRUE(outcome.ended(0));
    EXPECT_EQ(outcome.err.find("misread"), std::string::npos) << flags.front();
  }
}

TEST_F(ExportCommand, CalibratesInt8OnTrainingImagesAndScoresAsValDoes) {
  box_.write_boxes("boxes", 128);
  box_.write("free.yaml", tiny_anchor_free(false));
  const Words recipe{"--epochs", "25",    "--set",    "nbs=16", "--set",
                     "lr0=0.01", "--set", "mosaic=0", "--set",  "warmup_epochs=0"};
  ASSERT_TRUE(box_.run(Words{"train", "--cfg", "free.yaml", "--data", "boxes/data.yaml", "--imgsz", "64", "--device",
                             "cpu", "--noval", "--nosave", "--noplots", "--name", "run"} +
                       recipe)
                  .ended(0));
  const Words model{"--weights", "runs/train/run/weights/best.safetensors", "--data", "boxes/data.yaml", "--json"};
  const Outcome scored = box_.run(Words{"yolamp", "val", "--device", "cpu"} + model);
  const double map = nlohmann::json::parse(scored.out).at("map50_95");
  ASSERT_GT(map, 0.2);

  const Words command = Words{"yolamp", "export", "--int8"} + model;
  const Outcome outcome = box_.run(command + Words{"--output", "first.onnx"});
  ASSERT_TRUE(outcome.ended(0));
  const auto result = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(result.at("calibration_images"), 128);
  EXPECT_NEAR(result.at("map50_95").get<double>(), map, 1e-4);
  EXPECT_NEAR(result.at("map50_95_int8").get<double>(), map, 0.03);
  EXPECT_EQ(models::read_onnx(box_ / "first.onnx").opset, 13);

  ASSERT_TRUE(box_.run(command + Words{"--output", "again.onnx", "--workers", "0"}).ended(0));
  EXPECT_TRUE(box_.read("again.onnx") == box_.read("first.onnx"));

  const Outcome few = box_.run(command + Words{"--output", "few.onnx", "--fraction", "2"});
  ASSERT_TRUE(few.ended(0, {"Calibrating on 2 training images", "too narrow"}));
  EXPECT_FALSE(box_.read("few.onnx") == box_.read("first.onnx"));
}

TEST_F(ExportCommand, RefusesInt8WhereItCannotWork) {
  const Words int8{"--int8", "--data", "shapes"};
  EXPECT_TRUE(run({"--int8"}).ended(2, {"--int8 needs --data"}));
  EXPECT_TRUE(run(int8 + Words{"--half"}).ended(2, {"--int8 and --half"}));
  EXPECT_TRUE(run(int8 + Words{"--opset", "12"}).ended(2, {"opset 13 or later"}));
  EXPECT_TRUE(run(int8 + Words{"--output", "a.safetensors"}).ended(2, {"--int8 is for --format onnx"}));
  EXPECT_TRUE(run(int8 + Words{"--fraction", "0"}).ended(2, {"--fraction"}));
  EXPECT_TRUE(run(int8).ended(3, {"class"}));
  EXPECT_FALSE(box_.has("best.onnx"));
  EXPECT_TRUE(run({"--data", "shapes"}).ended(0, {"no effect without --int8"}));
}

TEST_F(ExportCommand, NeverOverwritesWhatARunHasSaved) {
  box_.write("run/opt.yaml", "");
  for (const char* file :
       {"run/checkpoint.safetensors", "run/weights/best.safetensors", "run/weights/epoch3.safetensors"}) {
    box_.write(file, "saved");
    EXPECT_TRUE(run({"--output", file}).ended(2, {"a training run saved this file"}));
    EXPECT_EQ(box_.read(file), "saved");
  }
  EXPECT_TRUE(run({"--project", "run", "--name", "weights", "--format", "safetensors"}).ended(2, {"a training run"}));
  for (int again = 0; again < 2; ++again) EXPECT_TRUE(run({"--output", "run/weights/best.onnx"}).ended(0));
}

TEST_F(ExportCommand, NeverOverwritesItsInput) {
  const std::string before = box_.read("best.safetensors");
  fs::create_symlink("best.safetensors", box_ / "link.onnx");
  for (const Words& flags : {Words{"--format", "safetensors"}, Words{"--output", "./best.safetensors"},
                             Words{"--output", "link.onnx"}, Words{"--output", "new/../best.safetensors"}}) {
    EXPECT_TRUE(run(flags).ended(2, {"the file being exported", "--output"})) << flags.back();
  }
  EXPECT_TRUE(box_.read("best.safetensors") == before);
  ASSERT_TRUE(run({"--output", "torch.safetensors"}).ended(0));
  EXPECT_TRUE(models::read_weights(box_ / "torch.safetensors").tensors ==
              models::read_weights(box_ / "best.safetensors").tensors);
}

TEST_F(ExportCommand, RefusesWhatItCannotDo) {
  EXPECT_TRUE(box_.run({"yolamp", "export"}).ended(2, {"needs --weights"}));
  EXPECT_TRUE(run({"--format", "engine"}).ended(2, {"onnx, safetensors"}));
  EXPECT_TRUE(run({"--format", "onnx", "--output", "a.safetensors"}).ended(2, {"ends in .safetensors"}));
  EXPECT_TRUE(run({"--output", "a.safetensors", "--nms"}).ended(2, {"--nms is for --format onnx"}));
  EXPECT_TRUE(run({"--opset", "9"}).ended(2, {"11 to 22"}));
  EXPECT_TRUE(run({"--imgsz", "64", "64", "64"}).ended(2, {"a height and a width"}));
  EXPECT_TRUE(run({"--output", "."}).ended(2, {"not a file"}));
  EXPECT_TRUE(run({"--output", "tiny.yaml/a.onnx"}).ended(6, {"tiny.yaml"}));
  EXPECT_TRUE(run({"--weights", "tiny.yaml"}).ended(3, {"neither"}));
  EXPECT_FALSE(box_.has("best.onnx"));
}

}  // namespace
}  // namespace yolamp::testing
