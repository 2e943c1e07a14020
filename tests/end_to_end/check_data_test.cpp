#include "tests/end_to_end/training.h"

namespace yolamp::testing {
namespace {

using CheckData = Training;
using Json = nlohmann::json;

TEST_F(CheckData, PrintsItsJsonWhateverItFinds) {
  write("boxes/labels/000.txt", "");
  write("boxes/labels/001.txt", "0 0.5 0.5 0.1 0.1\n2 0.5 0.5 0.2 0.2\n");
  const Words command{"yolamp", "check-data", "--json", "--data", "boxes"};
  const Outcome bad = run(command);
  EXPECT_TRUE(bad.ended(3, {"001.txt:2: class 2", "empty label files, taken as backgrounds: 1", "--skip-bad"}));
  const Json found = Json::parse(bad.out);
  EXPECT_EQ(found.at("names"), Json({"red", "green"}));
  EXPECT_EQ(found.at("splits").at("train").at("images"), 8);
  EXPECT_EQ(found.at("splits").at("val").at("backgrounds"), 1);
  const Json& first = found.at("problems").at(0);
  EXPECT_TRUE(first.at("file").get<std::string>().ends_with("boxes/labels/001.txt"));
  EXPECT_EQ(first.at("line"), 2);
  EXPECT_EQ(first.at("severity"), "error");
  EXPECT_EQ(found.at("problems").at(1).at("severity"), "warning");
  EXPECT_TRUE(run(command + Words{"--skip-bad"}).ended(0, {"leaves out 1 image", "images/001.bmp"}));

  write("boxes/data.yaml", "names: [a]\ntrain: gone\n");
  const Outcome lost = run(command);
  EXPECT_TRUE(lost.ended(3, {"Tried"}));
  EXPECT_EQ(Json::parse(lost.out).at("problems").at(0).at("line"), 2);
  write("boxes/data.yaml", "names: [a]\ntrian: images\nval: images\n");
  EXPECT_TRUE(run(command).ended(3, {"Did you mean 'train'?"}));
  EXPECT_TRUE(run({"yolamp", "check-data"}).ended(2, {"needs --data"}));
}

TEST_F(CheckData, ChecksTheLabelsForTheTaskOfTheModel) {
  const Words command{"yolamp", "check-data", "--json", "--cfg", "yolo11n-obb", "--data"};
  EXPECT_TRUE(run(command + Words{"boxes", "--skip-bad"}).ended(3, {".txt:1: ", "the task 'detect'", "yolo11n,"}));
  const Outcome shapes = run(command + Words{"shapes", "--save-json", "labels.json"});
  ASSERT_TRUE(shapes.ended(0, {}));
  EXPECT_EQ(Json::parse(shapes.out).at("task"), "obb");
  EXPECT_EQ(Json::parse(read("labels.json")).at("annotations").at(0).at("segmentation").at(0).size(), 8);
}

TEST_F(CheckData, SavesTheLabelsAsCocoJsonButReplacesNobodyElsesFile) {
  write("boxes/data.yaml", "train: images\nnames: [red, green]\n");
  const Words command{"yolamp", "check-data", "--json", "--data", "boxes", "--save-json"};
  ASSERT_TRUE(run(command + Words{"labels.json"}).ended(0, {"Found the data YAML data.yaml"}));
  const Json found = Json::parse(run(command + Words{"labels.json"}).out);
  const Json saved = Json::parse(read("labels.json"));
  std::map<std::string, std::vector<int>> boxes{{"train", {0, 0}}, {"val", {0, 0}}};
  std::map<int, Json> images;
  for (const Json& image : saved.at("images")) images[image.at("id")] = image;
  for (const Json& object : saved.at("annotations"))
    ++boxes.at(images.at(object.at("image_id")).at("split")).at(object.at("category_id"));
  for (const auto& [split, counts] : boxes) EXPECT_EQ(found.at("splits").at(split).at("classes"), Json(counts));
  EXPECT_EQ(images.at(3).at("file_name"), "boxes/images/003.bmp");

  write("mine.json", R"({"images": []})");
  EXPECT_TRUE(run(command + Words{"mine.json"}).ended(2, {"is not replaced"}));
  write("boxes/labels/001.txt", "0 nan 0.5 0.1 0.1\n");
  EXPECT_TRUE(run(command + Words{"partial.json"}).ended(3));
  EXPECT_FALSE(has("partial.json"));
}

TEST_F(CheckData, SettingsInTheDataYamlAreNamedWithOptionsThatWork) {
  write("boxes/data.yaml", read("boxes/data.yaml") + "\nlr0: 0.001\nepochs: 1\naugmentations:\n  translate: 0.25\n");
  EXPECT_TRUE(run({"yolamp", "check-data", "--data", "boxes"})
                  .ended(0, {"no effect in a data YAML: lr0, epochs, translate",
                             "--set lr0=0.001 --epochs 1 --set translate=0.25"}));
  train("a", {"--set", "lr0=0.001", "--epochs", "1", "--set", "translate=0.25"});
  EXPECT_TRUE(contains(read(folder("a") / "hyp.yaml"), {"lr0: 0.001", "translate: 0.25"}));
}

TEST_F(CheckData, DetectTooNamesTheImagesThatItCannotRead) {
  train("a", {"--epochs", "1"});
  write("boxes/images/phone.heic", "unread");
  EXPECT_TRUE(run({"yolamp", "detect", "--weights", folder("a") / "weights/last.safetensors", "--source",
                   "boxes/images", "--device", "cpu"})
                  .ended(0, {"format that is not read, left out: 1 (.heic"}));
}

TEST_F(CheckData, ARunWithNoValidationSplitSkipsResumesAndIsScoredOnTheSameImages) {
  write("boxes/data.yaml", "train: images\nnames: [red, green]\n");
  write("boxes/labels/001.txt", "0 nan 0.5 0.1 0.1\n");
  EXPECT_TRUE(contains(train("a", {"--skip-bad", "--seed", "3", "--epochs", "1"}),
                       {"2 of the 8 images are held out", "001.bmp"}));
  EXPECT_TRUE(run({"train", "--resume", folder("a"), "--epochs", "2"}).ended(0));
  const Words val{"yolamp", "val",       "--json",
                  "--data", "boxes",     "--device",
                  "cpu",    "--weights", folder("a") / "weights/last.safetensors"};
  EXPECT_TRUE(run(val).ended(3, {"001.txt:1: "}));
  const Json scores = Json::parse(run(val + Words{"--skip-bad"}).out);
  EXPECT_EQ(scores.at("images"), 2);
}

}  // namespace
}  // namespace yolamp::testing
