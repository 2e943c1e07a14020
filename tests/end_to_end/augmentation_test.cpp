#include "common/random.h"
#include "models/weights/safetensors.h"
#include "tests/end_to_end/training.h"

namespace yolamp::testing {
namespace {

class Augmented : public Training {
 protected:
  Augmented() {
    write_boxes("diamonds", 9);
    write_as_diamonds("diamonds");
    write("turn.yaml", "degrees: 30\nlrf: 1");
    write("mix.yaml", "degrees: 30\nlrf: 1\ncopy_paste: 1\ncutmix: 1\nbgr: 0.5\nscale: [0.4, 1.2]");
  }

  // Makes the run's checkpoint one of format 3, whose hyperparameters have `line` in place of `old_line`.
  void store_as_format_3(const std::string& name, const std::string& old_line, const std::string& line) const {
    const std::filesystem::path checkpoint = path() / folder(name) / "checkpoint.safetensors";
    models::Safetensors file = models::read_safetensors(checkpoint);
    nlohmann::json state = nlohmann::json::parse(file.metadata.at("state"));
    nlohmann::json& identity = state.at("identity");
    auto hyp = identity.at("hyp").get<std::string>();
    identity["hyp"] = hyp.replace(hyp.find(old_line), old_line.size(), line);
    identity["image_size"] = 64;
    identity["anchor_free"] = identity.at("policy") != "yolov5";
    identity.erase("policy");
    identity.erase("uses_polygons");
    file.metadata["state"] = state.dump();
    file.metadata["yolamp_format_version"] = "3";
    uint64_t hash = hash_name(file.metadata["state"]);
    for (const auto& [key, tensor] : file.tensors) {
      hash ^= hash_name(key);
      for (const float value : tensor.values) hash = (hash ^ std::bit_cast<uint32_t>(value)) * 0x100000001B3;
    }
    file.metadata["checksum"] = fmt::format("{:016x}", hash);
    models::write_safetensors(checkpoint, file);
  }

  const Words diamonds{"--data", "diamonds/data.yaml"};
};

TEST_F(Augmented, PolygonsChangeARunOnlyOnceItRotates) {
  train("boxes");
  train("diamonds", diamonds);
  expect_same_bits("boxes", "diamonds");
  train("turned-boxes", {"--hyp", "turn.yaml"});
  EXPECT_TRUE(contains(train("turned", diamonds + Words{"--hyp", "turn.yaml"}), {"9 of the 9 training objects"}));
  EXPECT_NE(results("turned").at("train/box_loss"), results("turned-boxes").at("train/box_loss"));
}

TEST_F(Augmented, CopyPasteWarnsWhereItHasNoEffect) {
  EXPECT_TRUE(contains(train("a", {"--set", "copy_paste=1"}), {"copy_paste has no effect", "only boxes"}));
  train("b");
  expect_same_bits("a", "b");
  EXPECT_TRUE(
      contains(train("c", diamonds + Words{"--set", "copy_paste=1", "--set", "mosaic=0"}), {"only in mosaics"}));
}

TEST_F(Augmented, KeypointsAreFlippedOnlyWithAFlipIndex) {
  for (const auto& file : std::filesystem::directory_iterator(path() / "boxes/labels"))
    write(file.path(), "0 0.4 0.5 0.5 0.5 0.2 0.4 0.5 0.6\n");
  const std::string yaml = read("boxes/data.yaml") + "kpt_shape: [2, 2]\n";
  const Words pose{"--cfg", "yolov8n-pose", "--epochs", "1"};
  write("boxes/data.yaml", yaml);
  const std::string log = train("unstated", pose);
  EXPECT_TRUE(contains(log, {"Flips (fliplr) are turned off", "no flip_idx"}));
  EXPECT_EQ(log.find("no flip_idx"), log.rfind("no flip_idx"));
  EXPECT_FALSE(contains(train("unflipped", pose + Words{"--set", "fliplr=0"}), {"flip_idx"}));
  expect_same_bits("unstated", "unflipped");
  write("boxes/data.yaml", yaml + "flip_idx: [1, 0]\n");
  EXPECT_FALSE(contains(train("flipped", pose), {"flip_idx"}));
  EXPECT_NE(results("flipped").at("train/pose_loss"), results("unflipped").at("train/pose_loss"));
}

TEST_F(Augmented, ARunResumesExactlyAndNoticesOtherPolygons) {
  const Words flags = diamonds + Words{"--hyp", "mix.yaml"};
  train("whole", flags + Words{"--epochs", "3", "--workers", "0"});
  train("parts", flags);
  ASSERT_TRUE(run({"train", "--resume", folder("parts"), "--epochs", "3"}).ended(0));
  expect_same_bits("parts", "whole");
  EXPECT_TRUE(contains(read(folder("parts") / "hyp.yaml"), {"scale: [0.4, 1.2]\n"}));
  write_boxes("diamonds", 9);
  EXPECT_TRUE(run({"train", "--resume", folder("parts"), "--epochs", "4"}).ended(3, {"9 relabelled"}));
}

TEST_F(Augmented, ARunOfFormat3GoesOnWithBoxesAndWithoutMixing) {
  train("whole", {"--hyp", "turn.yaml", "--epochs", "4"});
  train("old", {"--hyp", "turn.yaml"});
  store_as_format_3("old", "copy_paste: 0\ncopy_paste_mode: flip\ncutmix: 0\nbgr: 0\n",
                    "copy_paste: 1\ncutmix: 1\nbgr: 1\n");
  for (const char* epochs : {"3", "4"})
    ASSERT_TRUE(run(Words{"train", "--resume", folder("old"), "--epochs", epochs} + diamonds).ended(0));
  expect_same_bits("old", "whole");
}

}  // namespace
}  // namespace yolamp::testing
