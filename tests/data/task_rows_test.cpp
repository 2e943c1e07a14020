// The text labels of oriented boxes, masks and keypoints.
#include "tests/data/task_folder.h"

namespace yolamp::testing {
namespace {

class TaskRows : public TaskFolder {
 protected:
  using enum TaskKind;

  static constexpr std::string_view kDiamond = "0 0.5 0.25 0.625 0.5 0.5 0.75 0.375 0.5\n";
  static constexpr std::string_view kTriangle = "0 0.25 0.25 0.75 0.25 0.5 0.75\n";
  static constexpr std::string_view kPose = "0 0.5 0.5 0.5 0.5 0.375 0.5 2 0.625 0.5 1\n";
  static constexpr std::string_view kTwoKeypoints = "kpt_shape: [2, 3]\n";

  void read(TaskKind task, std::string_view rows, std::string_view keys = "") {
    folder.write("data.yaml", fmt::format("train: images\nnames: [cat]\n{}", keys));
    folder.write("labels/a.txt", rows);
    check_for(task);
  }
};

TEST_F(TaskRows, FourCornersAreAnOrientedBoxEvenAtTheImagesEdge) {
  read(obb, std::string(kDiamond) + "0 0 -0.25 0.25 0.25 0 0.75 -0.25 0.25\n");
  ASSERT_EQ(errors(), "");
  EXPECT_TRUE(shape_of(0).rotated);
  EXPECT_EQ(polygons_of(0), "32 8, 40 16, 32 24, 24 16");
  EXPECT_EQ(polygons_of(1), "0 -8, 16 8, 0 24, -16 8");
  EXPECT_EQ(objects_of("a"), "cat 24 8 40 24; cat 0 0 16 24");
}

TEST_F(TaskRows, CrossedBoxesAreNoDuplicatesAndALineIsNoBox) {
  const std::string one = "0 0.25 0.375 0.3125 0.25 0.5 0.625 0.4375 0.75\n";
  read(obb, one + one + "0 0.5 0.375 0.4375 0.25 0.25 0.625 0.3125 0.75\n0 0.125 0.125 0.25 0.25 0.5 0.5 0.25 0.25\n");
  EXPECT_EQ(objects_of("a"), "cat 16 8 32 24; cat 16 8 32 24");
  EXPECT_TRUE(contains(warnings(), {"duplicate labels/a.txt:2", "zero_area labels/a.txt:4"}));
}

TEST_F(TaskRows, OrientedBoxesInWholePixelsAreNoMasksEither) {
  std::string rows;
  for (int i = 0; i < 50; ++i) rows += "0 0.5 0.25 0.640625 0.5 0.5 0.78125 0.375 0.5\n";
  read(segment, rows);
  EXPECT_TRUE(contains(errors(), {"labels/a.txt:1: ", "yolo11n-obb"}));
}

TEST_F(TaskRows, CornersAtTheImagesEdgeAreNoVisibilities) {
  for (const TaskKind task : {obb, segment}) {
    read(task, "0 0.4 0.5 0.6 0.5 1 1 0 1\n0 0.3 0.4 0.6 0.4 1 1 0 1\n");
    EXPECT_EQ(errors(), "");
  }
}

TEST_F(TaskRows, AFaultInEveryRowIsNamedBesideTheTaskThatTheyLookLike) {
  read(pose, "0 0.5 0.5 0.5 0.5 0.4 0.4 0.5 0.5 0.6 0.6 0.6 0.4\n", "kpt_shape: [3, 2]\n");
  EXPECT_TRUE(contains(errors(), {"labels/a.txt:1: ", "13 numbers (4 keypoints)", "kpt_shape [3, 2]"}));
  read(segment, "0 0.1 0.1 0.4 0.4\n");
  EXPECT_TRUE(contains(errors(), {"labels/a.txt:1: ", "2 points", "at least 3"}));
  read(pose, kPose, "kpt_shape: [3, 2]\n");
  EXPECT_TRUE(contains(errors(), {"labels/a.txt:1: ", "looks like a visibility"}));
}

TEST_F(TaskRows, ALonePolygonThatLostANumberGetsAWarning) {
  folder.write("labels/b.txt", "0 0.1 0.1 0.3 0.12 0.4 0.3 0.2\n");
  read(segment, std::string(kTriangle) + "0 0.1 0.25 0.75 0.25 0.5 0.75\n0 0.2 0.25 0.75 0.25 0.5 0.75\n");
  EXPECT_TRUE(contains(warnings(), {"spare_number labels/b.txt"}));
}

TEST_F(TaskRows, LabelsOfAnotherTaskAreOneErrorThatNamesItsModel) {
  struct Labels {
    TaskKind task;
    std::string_view rows, keys, model;
  };
  std::string many_diamonds;
  for (int i = 0; i < 50; ++i) many_diamonds += kDiamond;
  for (const auto& [own, rows, keys, model] : {Labels{detect, kRow, "", "yolo11n,"},
                                               {obb, many_diamonds, "", "yolo11n-obb"},
                                               {segment, kTriangle, "", "yolo11n-seg"},
                                               {pose, kPose, kTwoKeypoints, "yolo11n-pose"}}) {
    for (const TaskKind task : {detect, obb, segment, pose}) {
      SCOPED_TRACE(fmt::format("{} for {}", words_for(own).name, words_for(task).name));
      read(task, rows, keys);
      if (task == own || task == detect) {
        EXPECT_EQ(errors(), "");
        continue;
      }
      EXPECT_EQ(survey.diagnostics.blockers.count, 1);
      EXPECT_EQ(survey.diagnostics.errors.count, 0);
      EXPECT_TRUE(contains(errors(), {"labels/a.txt:1: ", fmt::format("the task '{}'", words_for(own).name), model}));
    }
  }
}

TEST_F(TaskRows, KeypointsWithoutKptShapeAreNotTakenForPolygons) {
  for (const std::string_view row : {kPose, std::string_view("0 0.75 0.75 0.25 0.25 0.7 0.7 0.8 0.7 0.75 0.8\n")}) {
    read(segment, row);
    EXPECT_TRUE(contains(errors(), {"labels/a.txt:1: ", "the task 'pose'", "yolo11n-pose"}));
    EXPECT_TRUE(fails_with([&] { described_for(pose); }, ErrorKind::data, {"a.txt:1: ", "no 'kpt_shape'"}));
  }
}

TEST_F(TaskRows, FourCornersThatAreNoRectangleAreAPolygon) {
  read(segment, "0 0.25 0.25 0.75 0.25 0.625 0.75 0.375 0.75\n");
  EXPECT_EQ(polygons_of(0), "16 8, 48 8, 40 24, 24 24");
  EXPECT_EQ(warnings().find("obb"), std::string::npos);
  read(segment, kDiamond);
  EXPECT_FALSE(shape_of(0).rotated);
  EXPECT_TRUE(contains(warnings(), {"labels/a.txt:1: these polygons are rectangles", "yolo11n-obb"}));
}

TEST_F(TaskRows, ABadRowGetsItsFileLineAndCause) {
  struct Case {
    TaskKind task;
    std::string_view good, bad, cause;
  };
  for (const auto& [task, good, bad, cause] :
       {Case{segment, kTriangle, "0 0.1 0.1 0.4 0.4", "2 points, but a polygon needs at least 3 points"},
        {segment, kTriangle, "0 0.1 0.1", "1 point, but a polygon needs at least 3 points"},
        {segment, kTriangle, "0 0.1 0.1 0.4 0.1 0.4 0.4 0.2", "x or y is missing or left over"},
        {obb, kDiamond, kTriangle, "3 points, but an oriented box is"},
        {pose, kPose, "0 0.5 0.5 0.5 0.5 0.4 0.5 2", "8 numbers (1 keypoint), but a class, a box and the 2 keypoints"},
        {pose, kPose, kRow, "5 numbers, but a class, a box and the 2 keypoints"},
        {pose, kPose, "0 0.5 0.5 0.5 0.5 0.4 0.5 2 0.6 0.5 3", "keypoint 1 (counting from 0) has the visibility 3"},
        {pose, kPose, "0 0.5 0.5 0.5 0.5 0.4 0.5 0.5 0.6 0.5 2", "has the visibility 0.5"},
        {pose, kPose, "0 0.5 0.5 0.5 0.5 24 16 2 0.6 0.5 2", "looks like pixels"}}) {
    read(task, fmt::format("{}{}", good, bad), task == pose ? kTwoKeypoints : "");
    EXPECT_TRUE(contains(errors(), {"labels/a.txt:2: ", cause}));
    EXPECT_EQ(survey.diagnostics.skipped.size(), 1) << bad;
  }
}

TEST_F(TaskRows, TheYamlDescribesTheKeypoints) {
  read(pose, kPose, "kpt_shape: [2, 3]\nflip_idx: [1, 0]\nkpt_oks_sigmas: [0.25, 0.5]\nkpt_names: {0: [cap, tip]}\n");
  EXPECT_EQ(keypoints_of(0), "24 16 2, 40 16 1");
  const KeypointSchema schema = described_for(pose).keypoints;
  EXPECT_EQ(schema.shape, (KeypointShape{2, 3}));
  EXPECT_EQ(schema.flip_index, (std::vector{1, 0}));
  EXPECT_EQ(schema.sigmas, (std::vector{0.25F, 0.5F}));
  EXPECT_EQ(schema.names, (std::vector<std::string>{"cap", "tip"}));

  read(pose, "0 0.5 0.5 0.5 0.5 -1 0.5 0 0.5\n", "kpt_shape: [2, 2]\nkpt_names: [left, right]\n");
  EXPECT_EQ(keypoints_of(0), "none, 0 16 2");
  EXPECT_TRUE(survey.dataset.keypoints.flip_index.empty());
  check(".", {.task = {pose, {17, 3}}});
  EXPECT_TRUE(contains(errors(), {"data.yaml:3: ", "kpt_shape [2, 2], but the model has those of [17, 3]"}));
}

TEST_F(TaskRows, BadKeysOfKeypointsStopOnlyAPoseModel) {
  for (const auto& [key, cause] : {std::pair{"flip_idx: [0, 0]", "0 twice. It must be a permutation of 0 to 1"},
                                   {"flip_idx: [1, 2]", "2, which is out of range"},
                                   {"flip_idx: [0]", "1 entries, but there are 2 keypoints"},
                                   {"flip_idx: [0, x]", "no whole number"},
                                   {"flip_idx: 1", "must be a list"},
                                   {"kpt_oks_sigmas: [0.1, 0]", "positive"},
                                   {"kpt_names: [a, b, c]", "3 entries"}}) {
    read(detect, kPose, fmt::format("{}{}", kTwoKeypoints, key));
    EXPECT_EQ(errors(), "");
    EXPECT_TRUE(fails_with([&] { described_for(pose); }, ErrorKind::data, {"data.yaml:4: ", cause}));
  }
}

TEST_F(TaskRows, DotaIsFoundInItsUsualFolders) {
  for (const std::string labels : {"labelTxt", "labelTxt-v1.0/labelTxt", "annfiles", "labels", "images"}) {
    SCOPED_TRACE(labels);
    const std::filesystem::path file =
        folder.write(labels + "/a.txt",
                     "imagesource:GoogleEarth\r\ngsd:null\r\n32 8 40 16 32 24 24 16 small-vehicle 0\r\n"
                     "1.0, 1.0, 9.0, 1.0, 9.0, 5.0, 1.0, 5.0, ship, 1\r\n2 2 8 2 8 6 2 6 ship\r\n");
    for (const TaskKind task : {detect, obb}) {
      check_for(task);
      EXPECT_EQ(objects_of("a"), "small-vehicle 24 8 40 24; ignored ship 1 1 9 5; ship 2 2 8 6");
      EXPECT_EQ(polygons_of(0), "32 8, 40 16, 32 24, 24 16");
    }
    std::filesystem::remove(file);
  }
}

TEST_F(TaskRows, DotaTakesTheYamlsClassesAndReportsBadRows) {
  folder.write("data.yaml", "train: images\nnames: [ship, storage tank]\n");
  folder.write("labelTxt/a.txt", "32 8 40 16 32 24 24 16 storage-tank 0\n");
  folder.write("labelTxt/b.txt", "gsd:1\n1 1 9 1 9 5 ship 0\n1 1 9 1 9 5 1 x ship 0\n1 1 9 1 9 5 1 5 shop 0\n");
  check_for(obb);
  EXPECT_EQ(objects_of("a"), "storage tank 24 8 40 24");
  EXPECT_TRUE(contains(
      errors(), {"b.txt:2: this row has 8 fields", "b.txt:3: 'x' is not a coordinate", "b.txt:4: 'shop' is no class"}));
  check_for(segment);
  EXPECT_TRUE(contains(errors(), {"labelTxt/a.txt:1: ", "yolo11n-obb"}));
}

TEST_F(TaskRows, NdjsonGivesEachTaskItsOwnRows) {
  folder.write("x.ndjson", R"({"task": "pose", "class_names": {"0": "cat"}, "kpt_shape": [2, 2], "flip_idx": [1, 0]}
{"file": "a.png", "annotations": {"pose": [[0, 0.5, 0.5, 0.5, 0.5, 0.375, 0.5, 0.625, 0.5]], "segments": [[0, 0.25, 0.25, 0.75, 0.25, 0.5, 0.75]]}})");
  check_for(pose, "x.ndjson");
  EXPECT_EQ(keypoints_of(0), "24 16 2, 40 16 2");
  EXPECT_EQ(survey.dataset.keypoints.flip_index, (std::vector{1, 0}));
  check_for(segment, "x.ndjson");
  EXPECT_EQ(polygons_of(0), "16 8, 48 8, 32 24");
  check_for(obb, "x.ndjson");
  EXPECT_TRUE(contains(errors(), {"x.ndjson:2: ", "yolo11n-pose"}));
}

TEST_F(TaskRows, RealSetsSuitTheirOwnTaskAndDetection) {
  if (!std::filesystem::exists(shared_path("data/uav-obb"))) GTEST_SKIP() << "There are no reference data sets.";
  const auto val_of = [](const char* name, TaskKind task) {
    return load_dataset({.data = shared_path("data") / name, .train = false, .task = {task}}).val;
  };
  EXPECT_EQ(count_boxes(val_of("uav-obb", obb)), 245);
  EXPECT_EQ(count_boxes(val_of("tubes-pose", pose)), 41);
  EXPECT_EQ(count_boxes(val_of("coco-val50", segment)), 382);
  EXPECT_TRUE(fails_with([&] { val_of("uav-obb", segment); }, ErrorKind::data, {"yolo11n-obb"}));
  EXPECT_TRUE(fails_with([&] { val_of("tubes-pose", obb); }, ErrorKind::data, {"yolo11n-pose"}));
  EXPECT_TRUE(fails_with([&] { val_of("coco-val50", obb); }, ErrorKind::data, {"yolo11n-seg"}));
  const Dataset people = load_dataset({.data = shared_path("data/coco-val50-keypoints.json"),
                                       .root = shared_path("data/coco-val50/val2017"),
                                       .train = false,
                                       .task = {pose}});
  EXPECT_EQ(count_boxes(people.val), 127);
  EXPECT_EQ(people.keypoints.flip_index, (std::vector{0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15}));
}

}  // namespace
}  // namespace yolamp::testing
