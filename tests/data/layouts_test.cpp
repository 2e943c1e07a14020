#include <algorithm>
#include <map>
#include <set>

#include "common/files.h"
#include "common/random.h"
#include "data/readers/hold_out.h"
#include "data/readers/survey.h"
#include "data/readers/voc_labels.h"
#include "tests/data/fixtures.h"

namespace yolamp::testing {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

// Powers of two, so that a box in whole pixels is exact as shares too.
constexpr int kWidth = 64, kHeight = 32;

struct Truth {
  std::string stem;
  bool val = false;
  std::vector<Annotation> objects;
};

Names class_names() { return {"007", "no", "on"}; }

std::vector<Truth> draw_truth(Random& random) {
  std::vector<Truth> images;
  for (const char* stem : {"a", "b é 猫", "c.jpg", "d.v2", "e", "f", "g"}) {
    Truth& image = images.emplace_back(Truth{stem, images.size() >= 5});
    const int count = image.stem == "e" ? 0 : 1 + random.below(3);
    for (int i = 0; i < count; ++i) {
      const auto x = static_cast<float>(i * 20 + random.below(2) * random.below(8));
      const auto y = static_cast<float>(random.below(16));
      image.objects.push_back(
          {{x, y, x + 2 + random.below(10), y + 2 + random.below(14)}, static_cast<int>(images.size() + i) % 3});
    }
  }
  return images;
}

// ASCII text as some editor might save it.
std::string saved_oddly(const std::string& text, Random& random) {
  const bool crlf = random.chance(0.4);
  const bool ascii = std::ranges::all_of(text, [](char letter) { return static_cast<uint8_t>(letter) < 0x80; });
  std::string lines;
  for (const char letter : text) lines += letter == '\n' && crlf ? "\r\n" : std::string(1, letter);
  while (random.chance(0.4) && (lines.ends_with('\n') || lines.ends_with('\r'))) lines.pop_back();
  if (!ascii || random.chance(0.7)) return (random.chance(0.3) ? "\xEF\xBB\xBF" : "") + lines;
  std::string utf16 = "\xFF\xFE";
  for (const char letter : lines) utf16 += {letter, '\0'};
  return utf16;
}

std::string odd_row(const Annotation& object, Random& random) {
  // A box that touches the left edge may reach a little past it.
  const double x1 = (object.box.x1 == 0 && random.chance(0.5) ? -2.0 : object.box.x1) / kWidth;
  const double x2 = object.box.x2 / kWidth;
  const double y1 = object.box.y1 / kHeight;
  const double y2 = object.box.y2 / kHeight;
  std::vector<double> numbers{(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1};
  if (random.chance(0.3)) numbers = {x1, y1, x2, (y1 + y2) / 2, (x1 + x2) / 2, y2};
  if (random.chance(0.3)) numbers.push_back(0.87);
  const char* separator = std::array{" ", "\t", "  ", ",", ", ", ";"}[random.below(6)];
  const bool decimal_commas = separator[0] != ',' && random.chance(0.3);
  std::string row = fmt::format("{}{}", object.class_id, random.chance(0.3) ? ".0" : "");
  for (const double number : numbers)
    row += separator + (random.chance(0.3) ? fmt::format("{:.9e}", number) : fmt::format("{:.9f}", number));
  if (decimal_commas) std::ranges::replace(row, '.', ',');
  return row + (random.chance(0.2) ? "\n\n" : "\n");
}

std::string voc_object(std::string_view name, const Box& box, std::string_view more = "") {
  return fmt::format(
      "<object><name>{}</name>{}<bndbox><ymin>{}</ymin><xmin>{}</xmin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
      "</object>\n",
      name, more, box.y1, box.x1, box.x2, box.y2);
}

std::string voc(std::string_view objects, int width = kWidth, int height = kHeight) {
  return fmt::format("<annotation>\n<size><width>{}</width><height>{}</height></size>\n{}</annotation>\n", width,
                     height, objects);
}

// Writes one data set in any layout, each file with oddities of its own.
class Writer {
 public:
  explicit Writer(uint64_t seed) : random_{seed}, truth_(draw_truth(random_)) {}

  const std::vector<Truth>& truth() const { return truth_; }
  const TemporaryFolder& folder() const { return folder_; }

  // Each returns what --data would be. In a pattern, {} is the split.
  fs::path yolo_with_yaml() {
    write_all("images/{}", "labels/{}");
    return write("x.yaml",
                 "path: /gone\ntrain: images\\train\nval: [images/val/]\ntest: gone\nnames: {1: no, 0: 007, 2: on}\n");
  }
  fs::path roboflow_yolo() {
    write_all("{}/images", "{}/labels");
    return write("data.yaml", "train: ../train/images\nval: ../val/images\nnc: 3\nnames: [007, no, on]\n")
        .parent_path();
  }
  fs::path folders_with_classes() {
    write_all("images/{}", "labels/{}");
    write("labels/train/classes.txt", kClasses);
    write("notes.json", R"({"categories": []})");
    return folder_.path();
  }
  fs::path darknet() {
    write_all("obj", "obj");
    const char* prefix = std::array{"data/", "", "/content/darknet/data/", "C:\\darknet\\"}[random_.below(4)];
    write_lists("{}.txt", [&](const std::string& name) { return fmt::format("{}obj/{}", prefix, name); });
    write("obj.names", kClasses);
    const fs::path file = write("obj.data", fmt::format("# pets\nclasses= 3\ntrain  = {0}train.txt\nvalid={0}val.txt\n"
                                                        "names = {0}obj.names\nbackup = /gone/\n",
                                                        prefix));
    return random_.chance(0.5) ? file : folder_.path();
  }
  fs::path lists() {
    write_all("images", "labels");
    write_lists("{}.txt", [](const std::string& name) { return "./images/" + name; });
    write("classes.txt", kClasses);
    return folder_.path();
  }
  fs::path voc_devkit() {
    write_all("VOCdevkit/VOC2007/JPEGImages", "VOCdevkit/VOC2007/Annotations", true);
    write_lists("VOCdevkit/VOC2007/ImageSets/Main/{}.txt",
                [](const std::string& name) { return fs::path(name).stem().string(); });
    return folder_.path();
  }
  fs::path voc_beside_images() {
    write_all("{}", "{}", true);
    return random_.chance(0.5) ? folder_.path() : write("data.yaml", "train: train\nval: val\n");
  }
  fs::path coco() {
    for (const bool val : {false, true}) {
      std::string images;
      std::string annotations;
      for (size_t i = 0; i < truth_.size(); ++i) {
        if (truth_[i].val != val) continue;
        const uint64_t id = (i + 1) << 33;
        images +=
            fmt::format(R"({}{{"id": {}, "file_name": "{}"}})", images.empty() ? "" : ",", id, write_image(i, "{}"));
        for (const auto& [box, class_id, crowd] : truth_[i].objects) {
          annotations += fmt::format(R"({}{{"image_id": {}, "category_id": {}, "bbox": [{}, {}, {}, {}]}})",
                                     annotations.empty() ? "" : ",\n", id, 7 * class_id + 3, box.x1, box.y1,
                                     box.width(), box.height());
        }
      }
      write(place("{}", val) / "_annotations.coco.json",
            fmt::format(R"({{"images": [{}], "annotations": [{}], "categories": [{{"id": 17, "name": "on"}},
                        {{"id": 3, "name": "007"}}, {{"id": 10, "name": "no"}}]}})",
                        images, annotations));
    }
    return folder_.path();
  }

 private:
  static constexpr const char* kClasses = "007\nno \non\n\n";

  static fs::path place(std::string_view pattern, bool val) {
    return fmt::format(fmt::runtime(pattern), val ? "val" : "train");
  }
  fs::path write(const fs::path& name, const std::string& text) {
    return folder_.write(name, saved_oddly(text, random_));
  }

  std::string write_image(size_t i, std::string_view pattern) {
    const std::string name = truth_[i].stem + std::array{".png", ".JPG", ".jpeg", ".jpg"}[random_.below(4)];
    const fs::path folder = place(pattern, truth_[i].val);
    folder_.write(folder / name, encode(noise(kWidth, kHeight, i + 1), ".png"));
    if (random_.chance(0.3)) folder_.write(folder / ("._" + name), "litter");
    return file_names_[i] = name;
  }

  void write_all(std::string_view images, std::string_view labels, bool xml = false) {
    for (size_t i = 0; i < truth_.size(); ++i) {
      write_image(i, images);
      std::string text;
      for (const Annotation& object : truth_[i].objects) {
        for (int copies = random_.chance(0.2) ? 2 : 1; copies > 0; --copies)
          text += xml ? voc_object(class_names()[object.class_id], object.box) : odd_row(object, random_);
      }
      if (xml) text = random_.chance(0.3) ? voc(text, 0, 0) : voc(text);
      write(place(labels, truth_[i].val) / (truth_[i].stem + (xml ? ".xml" : ".txt")), text);
    }
  }

  template <class Line>
  void write_lists(std::string_view pattern, const Line& line) {
    std::array<std::string, 2> lists;
    for (size_t i = truth_.size(); i-- > 0;) lists[truth_[i].val ? 1 : 0] += line(file_names_[i]) + "\n";
    write(place(pattern, false), lists[0]);
    write(place(pattern, true), lists[1]);
  }

  TemporaryFolder folder_;
  Random random_;
  std::vector<Truth> truth_;
  std::map<size_t, std::string> file_names_;
};

std::map<fs::path, std::string> contents_of(const fs::path& folder) {
  std::map<fs::path, std::string> contents;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder))
    contents[entry.path()] = entry.is_regular_file() ? read_file(entry.path(), ErrorKind::data) : "";
  return contents;
}

std::string describe(const std::string& stem, bool val, const std::vector<Annotation>& objects) {
  std::string text = fmt::format("{} {}:", val ? "val" : "train", stem);
  for (const auto& [box, class_id, crowd] : objects)
    text += fmt::format(" {} {} {} {} {} {};", class_id, crowd, box.x1, box.y1, box.x2, box.y2);
  return text;
}

TEST(AnyLayout, WithAnyOdditiesReadsAsTheCleanSetAndIsNotChanged) {
  constexpr std::array kLayouts{&Writer::yolo_with_yaml,    &Writer::roboflow_yolo, &Writer::folders_with_classes,
                                &Writer::darknet,           &Writer::lists,         &Writer::voc_devkit,
                                &Writer::voc_beside_images, &Writer::coco};
  for (uint64_t seed = 0; seed < 10 * kLayouts.size(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}, layout {}", seed, seed % kLayouts.size()));
    Writer writer(seed);
    const std::string data = (writer.*kLayouts[seed % kLayouts.size()])();
    const auto before = contents_of(writer.folder().path());
    const Survey survey = survey_dataset({.data = data, .test = true}, true);
    ASSERT_FALSE(survey.findings.stops(false))
        << fails_with([&] { survey.findings.conclude(false); }, ErrorKind::usage).message();
    EXPECT_EQ(survey.dataset.names, class_names());
    EXPECT_EQ(load_dataset({.data = data, .train = false, .val = false}).names, class_names());
    Names expected;
    Names actual;
    for (const Truth& image : writer.truth()) expected.push_back(describe(image.stem, image.val, image.objects));
    for (const Split* split : {&survey.dataset.train, &survey.dataset.val}) {
      for (const LabelledImage& image : *split)
        actual.push_back(describe(image.path.stem().string(), split == &survey.dataset.val, image.annotations));
    }
    EXPECT_EQ(actual, expected);
    EXPECT_EQ(std::ranges::count(survey.findings.tallies, "orphan_label",
                                 [](const auto& tally) { return tally.oddity.kind; }),
              0);
    EXPECT_TRUE(contents_of(writer.folder().path()) == before);
  }
}

LabelFile parse_voc(const std::string& text) {
  return parse_voc_labels(text, "a.xml", kWidth, kHeight, VocRules({"cat", "dog"}, false, "classes.txt"));
}

TEST(Voc, TakesDifficultObjectsAsIgnoreRegionsAndLeavesOutParts) {
  const LabelFile file =
      parse_voc(voc(voc_object("dog", {1, 2, 30, 20}, "<difficult>1</difficult>") +
                    voc_object("<![CDATA[cat]]>", {0, 0, 65, 10},
                               "<difficult>Unspecified</difficult><part><name>head</name><bndbox/></part>") +
                    voc_object("cat", {5, 5, 5, 9})));
  EXPECT_TRUE(file.problems.empty());
  EXPECT_EQ(describe("", false, file.annotations), "train : 1 true 1 2 30 20; 0 false 0 0 64 10;");
  EXPECT_EQ(file.without_area, std::vector{5});
}

TEST(Voc, ThatIsWrongGetsItsLineAndCause) {
  std::string deep = "<annotation>";
  for (const char* tag : {"<a>", "</a>"}) {
    for (int i = 0; i < 100'000; ++i) deep += tag;
  }
  for (const auto& [text, cause] : std::initializer_list<std::pair<std::string, std::string_view>>{
           {voc(voc_object("dgo", {1, 1, 5, 5})),
            ":3: 'dgo' is no class of classes.txt. Correct it, or add it there. Did you mean 'dog'?"},
           {voc(voc_object("", {1, 1, 5, 5})), ":3: this object has no <name>"},
           {voc(voc_object("dog", {1, 1, NAN, 5})), ":3: <xmax> is 'nan'"},
           {voc(voc_object("dog", {9, 1, 5, 5})), ":3: the box's size is -4 by 4"},
           {voc(voc_object("dog", {1, 1, 99, 5})), ":3: the box (1, 1) to (99, 5) reaches well outside"},
           {voc(voc_object("dog", {0.1F, 0.1F, 0.5F, 0.5F})), ":3: the box looks like shares"},
           {voc("\n<object><name>dog</name></object>"), ":4: this object has no <bndbox>"},
           {voc("", 32, 64), ":2: the image is said to be 32x64, but is 64x32. If it was labelled without its EXIF"},
           {voc("").substr(0, 30), ":2: this is not XML"},
           {"<annotations/>", ":1: this starts with <annotations>"},
           {deep + "</annotation>", ":1: this is nested more than 64 deep"}}) {
    const LabelFile file = parse_voc(text);
    ASSERT_EQ(file.problems.size(), 1) << cause;
    EXPECT_TRUE(contains(file.problems[0].text(), {cause}));
  }
}

Split roboflow_images(const fs::path& folder, int photographs) {
  Split images;
  for (int photograph = 0; photograph < photographs; ++photograph) {
    for (int copy = 0; copy <= photograph % 3; ++copy) {
      images.push_back({.path = folder / fmt::format("p{}_jpg.rf.{:x}.jpg", photograph, Random{7}.next() + copy),
                        .annotations = std::vector<Annotation>(photograph % 10 == 9 ? 0 : 1)});
    }
  }
  return images;
}

std::set<std::string> photographs_of(const Split& split) {
  std::set<std::string> names;
  for (const LabelledImage& image : split) names.insert(image.path.stem().stem().string());
  return names;
}

TEST(HoldOut, IsAFifthThatKeepsSiblingsTogetherWhereverTheyLie) {
  for (const int photographs : {2, 3, 7, 50, 500}) {
    Split train = roboflow_images("/one/place", photographs);
    const size_t total = train.size();
    const Split val = hold_out(train);
    EXPECT_EQ(train.size() + val.size(), total);
    EXPECT_NEAR(val.size(), total / 5.0, 2);
    EXPECT_TRUE(!train.empty() && !val.empty());
    EXPECT_EQ(photographs_of(train).size() + photographs_of(val).size(), photographs);
    Split moved = roboflow_images("/another", photographs);
    Random{1}.shuffle(moved);
    EXPECT_EQ(photographs_of(hold_out(moved)), photographs_of(val));
  }
}

class Folder : public ::testing::Test {
 protected:
  void add(const std::string& image, std::string_view rows = "0 0.5 0.5 0.5 0.5\n", uint64_t seed = 0) const {
    folder.write(image, encode(noise(kWidth, kHeight, seed != 0 ? seed : hash_name(image)), ".png"));
    if (rows != "none") folder.write(fs::path(image).replace_extension(".txt"), rows);
  }
  static Names stems(const Split& split) {
    Names names;
    for (const LabelledImage& image : split) names.push_back(image.path.stem().string());
    return names;
  }

  TemporaryFolder folder;
};

TEST_F(Folder, WithNoValidationSplitGivesEveryCommandTheSameOne) {
  for (int i = 0; i < 10; ++i) add(fmt::format("set/{}.png", i), "2 0.5 0.5 0.5 0.5");
  add("set/runs/train/exp/batch.jpg", "none");
  const Dataset both = load_dataset({.data = folder / "set"});
  EXPECT_EQ(both.names, (Names{"class0", "class1", "class2"}));
  EXPECT_EQ(both.train.size(), 8);
  // Stored runs depend on this choice.
  EXPECT_EQ(stems(both.val), (Names{"0", "8"}));
  fs::remove_all(folder / "set/runs");
  fs::rename(folder / "set", folder / "moved");
  const std::string yaml = folder.write("x.yaml", "train: moved\nnames: [a, b, c]");
  EXPECT_EQ(stems(load_dataset({.data = yaml, .train = false}).val), stems(both.val));
  EXPECT_EQ(stems(load_dataset({.data = yaml, .val = false}).train), stems(both.train));
  folder.write("x.yaml", "train: moved\nvall: moved\nnames: [a, b, c]");
  EXPECT_TRUE(
      fails_with([&] { load_dataset({.data = yaml}); }, ErrorKind::data, {"x.yaml:2: ", "Did you mean 'val'?"}));
}

TEST_F(Folder, CountsEachKindOfWarning) {
  folder.write("classes.txt", "a\nb\nc\n");
  add("train/a.png", "0 0.5 0.5 0.5 0.5\n0 0.5 0.5 0.5 0.5\n0 0.5 0.5 0 0.5\n0 0.1 0.1 0.1 0", 5);
  add("train/missing.png", "none");
  add("train/empty.png", "\n");
  add("valid/copy.png", "1 0.5 0.5 0.5 0.5", 5);
  for (const char* name : {"train/orphan.txt", "train/orphan2.txt", "train/README.txt"}) folder.write(name, "");
  const Findings findings = survey_dataset({.data = folder.path()}).findings;
  EXPECT_FALSE(findings.stops(false));
  std::set<std::string> found;
  for (const auto& [split, oddity, cases, examples] : findings.tallies) {
    found.insert(fmt::format("{} {} {} {}", split, oddity.kind, cases.count,
                             oddity.kind == "unused_class" ? "" : fs::path(cases.kept[0].place()).filename().string()));
  }
  EXPECT_EQ(found, (std::set<std::string>{"train duplicate 1 a.txt:2", "train zero_area 2 a.txt:3",
                                          "train missing_label 1 missing.png", "train empty_label 1 empty.txt",
                                          "train orphan_label 2 orphan.txt", "train unused_class 2 ",
                                          "val train_val_overlap 1 copy.png"}));
}

TEST_F(Folder, SkipsBadImagesOnRequestButNotWhatSpoilsTheWholeSet) {
  for (const char* name : {"t/good.png", "v/good.png"}) add(name);
  add("t/pixels.png", "0 0.5 0.5 0.5 0.5\n0 30 20 9 9");
  folder.write("v/cut.png", encode(noise(9, 9), ".png").substr(0, 60));
  folder.write("list.txt", "v/good.png\nv/cut.png\nv/gone.png");
  const auto load = [&](const std::string& lines, bool skip_bad) {
    return load_dataset({.data = folder.write("x.yaml", "val: list.txt\nnames: [a]\n" + lines), .skip_bad = skip_bad});
  };
  EXPECT_TRUE(fails_with([&] { load("train: t", false); }, ErrorKind::data,
                         {"3 problems", "3 images affected, give --skip-bad"}));
  const Dataset dataset = load("train: t", true);
  EXPECT_EQ(stems(dataset.train), Names{"good"});
  EXPECT_EQ(stems(dataset.val), Names{"good"});
  EXPECT_TRUE(fails_with([&] { load("train: t\nnc: 2", true); }, ErrorKind::data,
                         {"x.yaml:4: nc is 2", "pixels.txt:2: ", "cut.png: ", "list.txt:3: "}));
  EXPECT_TRUE(fails_with([&] { load("train: t/pixels.png", true); }, ErrorKind::data, {"leaves none"}));
  add("t/good.png", "");
  EXPECT_TRUE(fails_with([&] { load("train: t", true); }, ErrorKind::data, {"no training image has a box"}));
}

TEST_F(Folder, SkipsTheImageOfABadCocoAnnotation) {
  for (const char* name : {"a.png", "b.png", "c.png", "d.png"}) add(name, "none");
  const std::string json = folder.write("x.json", R"({"categories": [{"id": 1, "name": "a"}], "images": [
    {"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "b.png"}, {"id": 3, "file_name": "c.png"},
    {"id": 4, "file_name": "d.png"}, {"id": 5, "file_name": "gone.png"}], "annotations": [
    {"image_id": 1, "category_id": 1, "bbox": [1, 1, 5]}, {"image_id": 2, "category_id": 1, "bbox": [1, 1, 5, 5]},
    {"image_id": 3, "category_id": 9, "bbox": [1, 1, 5, 5]}, {"image_id": 4, "category_id": 1, "bbox": [1, 1, 500, 5]}]})");
  EXPECT_EQ(stems(load_dataset({.data = json, .train = false, .skip_bad = true}).val), Names{"b"});
}

TEST_F(Folder, CountsAllProblemsAndKeepsABoundedNumber) {
  std::string rows;
  for (int i = 0; i < 300; ++i) rows += "0 30 20 9 9\n";
  for (int i = 0; i < 60; ++i) add(fmt::format("{:02}.png", i), rows);
  const Findings findings = survey_dataset({.data = folder.path()}).findings;
  EXPECT_EQ(findings.errors.count, 60 * 300);
  EXPECT_EQ(findings.errors.kept.size(), kMostKeptProblems);
  EXPECT_EQ(findings.skipped.size(), 60);
}

TEST_F(Folder, ExplainsADarknetFileThatDoesNotFitIt) {
  add("a.png");
  folder.write("t.txt", "a.png");
  folder.write("obj.names", "a\nb");
  const auto refuses = [&](std::string_view text, std::initializer_list<std::string_view> pieces) {
    return fails_with([&] { load_dataset({.data = folder.write("obj.data", text)}); }, ErrorKind::data, pieces);
  };
  EXPECT_TRUE(refuses("train = t.txt\nvalid = t.txt\nclasses = 3", {"obj.data:3: classes is 3, but obj.names has 2"}));
  EXPECT_TRUE(refuses("train = t.txt\nvalid = data/v.txt", {"obj.data:2: cannot find 'data/v.txt'", "Tried"}));
  EXPECT_TRUE(refuses("train: t.txt", {"obj.data:1: ", "key = value"}));
  EXPECT_TRUE(refuses("valid = t.txt", {"no 'train' split"}));
}

TEST_F(Folder, TakesVocTrainvalWithoutItsValidationImages) {
  for (const char* id : {"1", "2", "3"}) {
    add(fmt::format("JPEGImages/{}.jpg", id), "none");
    folder.write(fmt::format("Annotations/{}.xml", id), voc(voc_object(id, {1, 1, 9, 9})));
  }
  folder.write("ImageSets/Main/trainval.txt", "1\n2\n3\n");
  folder.write("ImageSets/Main/val.txt", "2\n");
  const Dataset dataset = load_dataset({.data = folder.path()});
  EXPECT_EQ(stems(dataset.train), (Names{"1", "3"}));
  EXPECT_EQ(stems(dataset.val), Names{"2"});
  EXPECT_EQ(load_dataset({.data = folder.path(), .train = false}).names, (Names{"1", "2", "3"}));
}

size_t count_boxes(const Split& split) {
  size_t count = 0;
  for (const LabelledImage& image : split) count += image.annotations.size();
  return count;
}

TEST(RealVoc, HasThePublishedCountsAndTheBoxesOfItsYoloConversion) {
  SKIP_WITHOUT_SHARED();
  const Dataset cells = load_dataset({.data = shared_path("data/layouts/voc")});
  EXPECT_EQ(cells.train.size(), 8);
  EXPECT_EQ(count_boxes(cells.train), 138);
  EXPECT_EQ(cells.val.size(), 4);
  EXPECT_EQ(count_boxes(cells.val), 68);
  const Dataset yolo = load_dataset({.data = shared_path("data/bccd"), .train = false});
  for (const LabelledImage& image : cells.val) {
    const auto twin =
        std::ranges::find(yolo.val, image.path.filename(), [](const auto& other) { return other.path.filename(); });
    ASSERT_NE(twin, yolo.val.end());
    ASSERT_EQ(twin->annotations.size(), image.annotations.size());
    for (size_t i = 0; i < image.annotations.size(); ++i) {
      EXPECT_EQ(cells.names[image.annotations[i].class_id], yolo.names[twin->annotations[i].class_id]);
      EXPECT_GT(iou(image.annotations[i].box, twin->annotations[i].box), 0.999);
    }
  }
}

TEST(RealLabelImg, ReadsTheSameFromItsTxtAndItsXml) {
  SKIP_WITHOUT_SHARED();
  const fs::path source = shared_path("data/layouts/labelimg");
  const TemporaryFolder only_xml;
  for (const fs::directory_entry& entry : fs::directory_iterator(source)) {
    if (entry.path().extension() != ".txt")
      fs::create_symlink(fs::absolute(entry.path()), only_xml / entry.path().filename());
  }
  const Dataset txt = load_dataset({.data = source});
  const Dataset xml = load_dataset({.data = only_xml.path()});
  EXPECT_EQ(txt.names, Names{"QR_CODE"});
  EXPECT_EQ(xml.names, txt.names);
  EXPECT_EQ(count_boxes(txt.train), 4);
  EXPECT_EQ(count_boxes(txt.val), 1);
  for (const auto split : {&Dataset::train, &Dataset::val}) {
    ASSERT_EQ((xml.*split).size(), (txt.*split).size());
    for (size_t i = 0; i < (xml.*split).size(); ++i)
      EXPECT_GT(iou((xml.*split)[i].annotations.at(0).box, (txt.*split)[i].annotations.at(0).box), 0.99);
  }
}

}  // namespace
}  // namespace yolamp::testing
