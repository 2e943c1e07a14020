// The oriented boxes, masks and keypoints that labelling tools export.
#include "data/coco_writer.h"
#include "tests/data/task_folder.h"

namespace yolamp::testing {
namespace {

class TaskExport : public TaskFolder {
 protected:
  using enum TaskKind;
  using Words = std::vector<std::string>;

  // A rectangle with a hole, as pycocotools encodes it.
  static constexpr std::string_view kRing = R"("segmentation": {"size": [32, 64], "counts":
    "X`0`0`000000000000000DH080H080H080H080H080H080H080H08<000000000000000000000000000000h?"})";

  // Each of `objects` is the fields of an annotation besides its ids and its box.
  void read_coco(TaskKind task, std::initializer_list<std::string_view> objects, std::string_view name = "x.json") {
    Words annotations;
    for (const std::string_view fields : objects)
      annotations.push_back(fmt::format(R"({{"image_id": 1, "category_id": 1, "bbox": [16, 8, 32, 16], {}}})", fields));
    folder.write(std::string(name), fmt::format(R"({{"annotations": [{}], "images": [{{"id": 1, "file_name": "a.png"}}],
      "categories": [{{"id": 1, "name": "cat", "keypoints": ["nose", "Left ear", "Right ear"]}}]}})",
                                                fmt::join(annotations, ",")));
    check_for(task);
  }

  void read_cvat(TaskKind task, std::string_view shapes, std::string_view labels = "") {
    folder.write("annotations.xml", fmt::format(R"(<annotations><meta><job><labels>{}</labels></job></meta>
<image name="a.png" width="64" height="32">
{}</image></annotations>)",
                                                labels, shapes));
    check_for(task);
  }

  static std::string labelme(std::string_view label, std::string_view type, std::string_view points,
                             std::string_view more = "") {
    return fmt::format(R"({{"label": "{}", "shape_type": "{}", "points": [{}]{}}})", label, type, points, more);
  }
  void write_labelme(const std::string& stem, const Words& shapes) const {
    folder.write("images/" + stem + ".json", fmt::format(R"({{"shapes": [{}]}})", fmt::join(shapes, ",")));
  }

  void read_studio(TaskKind task, const Words& values) {
    Words results;
    for (const std::string& value : values)
      results.push_back(fmt::format(R"({{"original_width": 64, "original_height": 32, "value": {{{}}}}})", value));
    folder.write("x.json", fmt::format(R"([{{"data": {{"image": "a.png"}}, "annotations": [{{"result": [{}]}}]}}])",
                                       fmt::join(results, ",")));
    check_for(task);
  }

  // Label Studio's encoding of an RGBA picture, from runs of transparent and opaque pixels in turn.
  static std::string brush(std::initializer_list<unsigned> runs) {
    std::string bits = fmt::format("{:032b}{:05b}{:04b}{:04b}{:04b}{:04b}", 4 * kWidth * kHeight, 7, 2, 3, 7, 15);
    for (unsigned value = 0; const unsigned run : runs)
      bits += fmt::format("111{:016b}{:08b}", 4 * run - 1, std::exchange(value, 255 - value));
    bits.append(7, '0');
    std::vector<int> bytes;
    for (size_t at = 0; at + 8 <= bits.size(); at += 8) bytes.push_back(std::stoi(bits.substr(at, 8), nullptr, 2));
    return fmt::format(R"("format": "rle", "rle": {}, "brushlabels": ["cat"])", bytes);
  }
};

TEST_F(TaskExport, CocoMasksAreReadInEveryFormAndSaved) {
  read_coco(segment,
            {kRing, R"("segmentation": {"counts": [33, 2, 30, 2, 1981], "size": [32, 64]}, "iscrowd": 1)",
             R"("segmentation": [[16, 8, 70, 8, 32, 24]], "area": 12.25)", R"("segmentation": [1, 1, 5, 1, 5, 5])"});
  ASSERT_EQ(errors(), "");
  EXPECT_EQ(polygons_of(0), "16 8, 48 8, 48 24, 16 24 | 24 20, 32 20, 32 12, 24 12");
  EXPECT_EQ(polygons_of(1), "1 1, 3 1, 3 3, 1 3");
  EXPECT_EQ(shape_of(1).mask, (RunLengthMask{64, 32, {33, 2, 30, 2, 1981}}));
  EXPECT_EQ(polygons_of(2), "16 8, 70 8, 32 24");
  EXPECT_EQ(shape_of(2).area, 12.25);
  EXPECT_EQ(polygons_of(3), "1 1, 5 1, 5 5");

  const RunLengthMask ring = shape_of(0).mask;
  write_coco_json(survey.dataset, folder / "saved.json");
  check_for(segment, "saved.json");
  EXPECT_EQ(shape_of(0).mask, ring);
  EXPECT_EQ(shape_of(0).area, 32 * 16 - 8 * 8);
  EXPECT_EQ(shape_of(2).area, 12.25);
}

TEST_F(TaskExport, ABadCocoShapeStopsOnlyTheTaskThatNeedsIt) {
  constexpr std::string_view kGood =
      R"("segmentation": [[1, 1, 5, 1, 5, 5]], "keypoints": [1, 1, 2, 0, 0, 0, 3, 3, 1])";
  for (const auto& [task, fields, cause] : std::vector<std::tuple<TaskKind, std::string_view, std::string_view>>{
           {segment, R"("segmentation": [[1, 1, 5, 1]])", "2 points, but needs at least 3"},
           {segment, R"("segmentation": [[1, 1, 5, 1, 5, 5, 2]])", "7 numbers"},
           {segment, R"("segmentation": [[1, 1, 5, NaN, 5, 5]])", "list of numbers"},
           {segment, R"("segmentation": [])", "the task 'detect'"},
           {segment, R"("segmentation": {"size": [64, 32], "counts": [0, 2048]})", "32x64, but its image's is 64x32"},
           {segment, R"("segmentation": {"size": [32, 64], "counts": [5, 5]})", "add up to 10 pixels"},
           {segment, R"("segmentation": {"size": [32, 64], "counts": "a~"})", "'counts' is not text"},
           {segment, R"("segmentation": {"size": [1e9, 1e9], "counts": [1]})", "which no image has"},
           {pose, R"("keypoints": [1, 1, 2, 3, 3, 2])", "has 2 keypoints, but must have 3"},
           {pose, R"("keypoints": [1, 1, 2, 3])", "4 numbers"},
           {pose, R"("keypoints": [1, 1, 2, 3, 3, 2, 4, 4, 3])", "the visibility 3"}}) {
    read_coco(task, {kGood, fields});
    EXPECT_TRUE(contains(errors(), {"x.json: annotations[1]: ", cause}));
    read_coco(detect, {kGood, fields});
    EXPECT_EQ(errors(), "") << fields;
  }
}

TEST_F(TaskExport, PoseTakesCocosFileOfKeypoints) {
  read_coco(pose, {kRing}, "annotations/instances_train2017.json");
  EXPECT_TRUE(contains(errors(), {"annotations[0]: ", "yolo11n-seg"}));
  read_coco(pose,
            {R"("keypoints": [20, 10, 2, 0, 0, 0, 30, 12, 1], "area": 99.5)", std::string(kRing) + R"(, "iscrowd": 1)"},
            "annotations/person_keypoints_train2017.json");
  EXPECT_EQ(keypoints_of(0), "20 10 2, none, 30 12 1");
  EXPECT_EQ(shape_of(0).area, 99.5);
  EXPECT_EQ(keypoints_of(1), "none, none, none");
  EXPECT_FALSE(shape_of(1).mask.runs.empty());
  EXPECT_EQ(described_for(pose).keypoints.flip_index, (std::vector{0, 2, 1}));
  folder.write("data.yaml", "kpt_names: [Right ear, nose, Left ear]\n");
  check_for(pose);
  EXPECT_EQ(keypoints_of(0), "30 12 1, 20 10 2, none");
}

TEST_F(TaskExport, OrientedBoxesMayBeUprightOrPolygonsAmongRealOnes) {
  const std::string upright = R"(<box label="cat" xtl="16" ytl="12" xbr="32" ybr="20"/>)";
  const std::string pentagon = R"(<polygon label="cat" points="32,8;40,16;32,24;30,18;24,16;27,13"/>)";
  read_cvat(obb, upright + R"(<box label="cat" xtl="16" ytl="12" xbr="32" ybr="20" rotation="90"/>)" + pentagon);
  EXPECT_EQ(polygons_of(0), "16 12, 32 12, 32 20, 16 20");
  EXPECT_EQ(polygons_of(1), "28 8, 28 24, 20 24, 20 8");
  EXPECT_TRUE(contains(polygons_of(2), {"32 8", "40 16", "32 24", "24 16"}));
  EXPECT_TRUE(std::ranges::all_of(image_named("a").geometry, &Geometry::rotated));
  read_cvat(obb, upright);
  EXPECT_TRUE(contains(warnings(), {"no box is turned"}));
  read_cvat(obb, pentagon);
  EXPECT_TRUE(contains(errors(), {"annotations.xml:3: ", "yolo11n-seg"}));
}

TEST_F(TaskExport, CvatMasksGoAlongRowsAndJoinInAGroup) {
  read_cvat(segment, R"(<mask label="cat" rle="0, 4, 2" left="10" top="5" width="3" height="2"/>
<mask label="cat" rle="0, 4" left="1" top="1" width="2" height="2" group_id="1"/>
<mask label="cat" rle="0, 4" left="2" top="1" width="2" height="2" group_id="1"/>
<mask label="cat" rle="0, 4" left="63" top="31" width="2" height="2"/>)");
  EXPECT_EQ(polygons_of(0), "10 5, 13 5, 13 6, 11 6, 11 7, 10 7");
  EXPECT_EQ(polygons_of(1), "1 1, 4 1, 4 3, 1 3");
  EXPECT_EQ(shape_of(2).mask.runs, (std::vector<uint32_t>{2047, 1}));
  read_cvat(segment, R"(<polygon label="cat" points="1,1;5,5"/>
<mask label="cat" rle="0, 5" left="1" top="1" width="2" height="2"/>)");
  EXPECT_TRUE(
      contains(errors(), {"annotations.xml:3: this polygon has 2 points", "annotations.xml:4: the RLE's runs"}));
}

TEST_F(TaskExport, CvatSkeletonsFollowTheOrderOfTheirLabel) {
  read_cvat(pose, R"(<skeleton label="cat"><points label="head" points="10,10"/>
<points label="tail" points="30,10" occluded="1"/><points label="paw" points="1,1" outside="1"/></skeleton>
<skeleton label="cat" group_id="1"><points label="head" points="5,5"/></skeleton>
<box label="cat" xtl="2" ytl="2" xbr="9" ybr="9" group_id="1"/>)",
            "<label><name>cat</name></label><label><name>tail</name><parent>cat</parent></label><label><name>paw</name>"
            "<parent>cat</parent></label><label><name>head</name><parent>cat</parent></label>");
  EXPECT_EQ(described_for(pose).keypoints.names, (Words{"tail", "paw", "head"}));
  EXPECT_EQ(objects_of("a"), "cat 10 9 30 11; cat 2 2 9 9");
  EXPECT_EQ(keypoints_of(0), "30 10 1, none, 10 10 2");
  EXPECT_EQ(keypoints_of(1), "none, none, 5 5 2");
}

TEST_F(TaskExport, CvatListsOfPointsAreKnownByPosition) {
  const std::string shapes =
      R"(<box label="cat" xtl="2" ytl="2" xbr="9" ybr="9"/><points label="dots" points="3,3;4,5"/>
<points label="cat" points="20,10;30,20"/>)";
  const std::string labels = "<label><name>dots</name></label><label><name>cat</name></label>";
  read_cvat(pose, shapes, labels);
  EXPECT_EQ(survey.dataset.names, Words{"cat"});
  EXPECT_EQ(objects_of("a"), "cat 2 2 9 9; cat 20 10 30 20");
  EXPECT_EQ(keypoints_of(0), "3 3 2, 4 5 2");
  read_cvat(pose, shapes + "\n<points label=\"cat\" points=\"40,10;50,20;45,15\"/>", labels);
  EXPECT_TRUE(contains(errors(), {"annotations.xml:5: this object has 3 keypoints, but must have 2"}));
}

TEST_F(TaskExport, ACvatTrackTurnsTheShorterWayBetweenKeyframes) {
  for (const char* name : {"images/frame_000000.png", "images/frame_000001.png", "images/frame_000002.png"})
    picture(name);
  folder.write("annotations.xml", R"(<annotations><track label="cat">
<box frame="0" keyframe="1" xtl="10" ytl="12" xbr="26" ybr="20" rotation="330"/>
<box frame="2" keyframe="1" xtl="30" ytl="12" xbr="46" ybr="20" rotation="30"/></track></annotations>)");
  check_for(obb);
  EXPECT_EQ(objects_of("frame_000001"), "cat 20 12 36 20");
}

TEST_F(TaskExport, LabelMePointsAreOrderedByTheNamesOfAllImages) {
  const std::string box = labelme("cat", "rectangle", "[2, 2], [30, 30]", R"(, "group_id": 1)");
  write_labelme("a", {box, labelme("p10", "point", "[40, 5]", R"(, "group_id": 1, "difficult": true)"),
                      labelme("p1", "point", "[6, 7]")});
  write_labelme("b", {box, labelme("p2", "point", "[5, 5]")});
  check_for(pose);
  EXPECT_EQ(described_for(pose).keypoints.names, (Words{"p1", "p2", "p10"}));
  EXPECT_EQ(keypoints_of(0), "6 7 2, none, 40 5 1");

  folder.write("data.yaml", "names: [cat]\nkpt_names: [p10, p1]\n");
  write_labelme("c", {box, labelme("cat", "rectangle", "[1, 1], [9, 9]"), labelme("p1", "point", "[5, 5]")});
  check_for(pose);
  EXPECT_EQ(keypoints_of(0), "40 5 1, 6 7 2");
  EXPECT_TRUE(
      contains(errors(), {"b.json: shapes[0]: 'p2' is not one of", "c.json: shapes[2]: the point 'p1' lies in 2"}));
}

TEST_F(TaskExport, LabelMeMasksAreReadAndItsRectanglesAreForDetection) {
  // Pillow's PNG of four by three pixels, with two missing in the middle.
  write_labelme(
      "a",
      {labelme(
          "cat", "mask", "[10, 5], [13, 7]",
          R"(, "mask": "iVBORw0KGgoAAAANSUhEUgAAAAQAAAADAQAAAACcj5NrAAAADklEQVR4nGP4wLSA4QMAB44Cg5mx15kAAAAASUVORK5CYII=")")});
  check_for(segment);
  EXPECT_EQ(polygons_of(0), "10 5, 14 5, 14 8, 10 8 | 11 7, 13 7, 13 6, 11 6");
  write_labelme("a", {labelme("cat", "rectangle", "[2, 2], [30, 30]")});
  for (const TaskKind task : {obb, segment, pose}) {
    check_for(task);
    EXPECT_TRUE(contains(errors(), {"a.json: ", "the task 'detect'"}));
  }
}

TEST_F(TaskExport, LabelStudioGivesRotationsBrushesAndKeypoints) {
  const std::string box = R"("x": 50, "y": 25, "width": 25, "height": 25, "rotation": 90, "rectanglelabels": ["cat"])";
  read_studio(obb, {box});
  EXPECT_EQ(polygons_of(0), "32 8, 32 24, 24 24, 24 8");
  read_studio(pose, {box, R"("x": 43.75, "y": 50, "width": 1, "keypointlabels": ["r_eye"])",
                     R"("x": 46.875, "y": 50, "width": 1, "keypointlabels": ["l_eye"])"});
  EXPECT_EQ(keypoints_of(0), "30 16 2, 28 16 2");
  EXPECT_EQ(survey.dataset.keypoints.flip_index, (std::vector{1, 0}));
  read_studio(segment, {brush({66, 3, 61, 3, 1915}), brush({2047, 1})});
  EXPECT_EQ(objects_of("a"), "cat 2 1 5 3; cat 63 31 64 32");
  EXPECT_EQ(polygons_of(0), "2 1, 5 1, 5 3, 2 3");
  read_studio(segment, {brush({66, 3})});
  EXPECT_TRUE(contains(errors(), {"tasks[0]: ", "cut off"}));
}

}  // namespace
}  // namespace yolamp::testing
