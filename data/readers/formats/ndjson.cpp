// Ultralytics' NDJSON: a line for the data set, and then one for each image, with YOLO's rows as lists.
#include <array>

#include "common/files.h"
#include "common/stop.h"
#include "common/text.h"
#include "data/readers/formats/formats.h"
#include "data/readers/formats/json_input.h"
#include "data/readers/formats/yolo_row.h"

namespace yolamp::data {
namespace {

constexpr WarningType kOtherRows{"other_rows", "images with more objects in a list that is not read",
                                 "this image has several lists of rows, and one that is not read is longer."};

// For a file without kpt_shape: every third number is a visibility, or else there are none.
KeypointShape likely_shape(std::span<const double> row) {
  const int numbers = std::max(static_cast<int>(row.size()) - 5, 0);
  bool has_flags = numbers % 3 == 0;
  for (size_t at = 7; at < row.size(); at += 3) has_flags = has_flags && row[at] == std::floor(row[at]);
  const int dimensions = has_flags || numbers % 2 != 0 ? 3 : 2;
  return {numbers / dimensions, dimensions};
}

class NdjsonParser {
 public:
  explicit NdjsonParser(Catalogue& catalogue) : catalogue_(catalogue) {}

  void parse() {
    catalogue_.normalized = catalogue_.checks_range = true;
    catalogue_.missing_hint = " yolamp fetches no URL, so download the images first.";
    const std::string text = read_text(catalogue_.file, ErrorKind::data);
    for (const std::string_view row : split(text, '\n')) {
      ++line_;
      stop::throw_if_requested();
      if (trim(row).empty()) continue;
      const Json record = parse_json(row, fmt::format("{}:{}", catalogue_.file.string(), line_));
      if (catalogue_.categories.empty()) {
        read_header(record);
      } else {
        read_image(record);
      }
    }
    if (catalogue_.categories.empty()) refuse("this file is empty. Export it again.");
  }

 private:
  [[noreturn]] void refuse(std::string_view message) const {
    fail(ErrorKind::data, "{}", catalogue_.problem(line_, message).text());
  }

  void read_header(const Json& header) {
    task_ = json_word(member_of(header, "task"));
    if (task_ == "classify") refuse("this is a data set for classification, which has no boxes.");
    catalogue_.image_root = json_word(member_of(header, "path"));
    if (const Json& names = member_of(header, "class_names"); names.is_structured()) {
      for (const auto& [key, name] : names.items()) name_class(parse_integer(key).value_or(-1), json_word(name));
    }
    if (catalogue_.categories.empty())
      refuse(R"(the first line must describe the data set, as in {"type": "dataset", "class_names": {"0": "cat"}}.)");
    if (const std::span<const Json> shape = items_of(member_of(header, "kpt_shape")); shape.size() == 2) {
      keypoints_ = {static_cast<int>(json_number(shape[0]).value_or(0)),
                    static_cast<int>(json_number(shape[1]).value_or(0))};
      if (!is_valid(keypoints_)) refuse("kpt_shape must be [keypoints, 2] or [keypoints, 3].");
    }
    StatedKeypoints& stated = catalogue_.stated_keypoints;
    stated.shape = keypoints_;
    stated.shape_place = stated.flip_place = catalogue_.problem(line_, "").place();
    for (const Json& place : items_of(member_of(header, "flip_idx")))
      stated.flip_index.push_back(static_cast<int>(json_number(place).value_or(-1)));
  }

  void name_class(int64_t id, const std::string& name) {
    if (id < 0 || id >= kMostClasses)
      refuse(fmt::format("the keys of 'class_names' must be ids from 0 to {}.", with_commas(kMostClasses - 1)));
    while (std::ssize(catalogue_.categories) <= id)
      catalogue_.categories.push_back({{.name = fmt::format("class{}", catalogue_.categories.size()), .listed = true}});
    if (!trim(name).empty()) catalogue_.categories[id].name = name;
  }

  void read_image(const Json& record) {
    const std::string name = json_word(member_of(record, "file"));
    if (name.empty()) {
      catalogue_.reject(-1, line_, "this image has no 'file'. Add it, or remove the line.");
      return;
    }
    const int picture = catalogue_.add_picture(name, json_number(member_of(record, "width")).value_or(0),
                                               json_number(member_of(record, "height")).value_or(0),
                                               json_word(member_of(record, "split")), line_);
    const Json& annotations = member_of(record, "annotations");
    // An image may describe the same objects in several ways, of which the model's or else the file's own is read.
    const auto key_of = [](std::string_view task) { return task == "segment" ? "segments" : task; };
    const std::string_view wanted = key_of(words_for(catalogue_.task).name);
    const std::string_view own = items_of(member_of(annotations, wanted)).empty() ? key_of(task_) : wanted;
    bool understood = annotations.empty();
    size_t read = 0;
    for (const std::string_view key :
         std::to_array<std::string_view>({own, "boxes", "bboxes", "segments", "obb", "pose"})) {
      const Json& rows = member_of(annotations, key);
      understood = understood || rows.is_array();
      if (read > 0 && items_of(rows).size() > read) catalogue_.warn(kOtherRows, line_);
      if (read > 0) continue;
      for (const Json& row : items_of(rows)) read_row(picture, key, row);
      read = items_of(rows).size();
    }
    if (!understood)
      catalogue_.reject(picture, line_, "'annotations' has no list of 'boxes', 'segments', 'obb' or 'pose'.");
  }

  void read_row(int picture, std::string_view key, const Json& list) {
    std::vector<double> row;
    for (const Json& item : items_of(list)) {
      if (const std::optional<double> number = json_number(item)) row.push_back(*number);
    }
    const bool is_box = key == "boxes" || key == "bboxes";
    if (row.size() != list.size() || (is_box && row.size() != 5) || (key == "obb" && row.size() != 9)) {
      catalogue_.reject(picture, line_, "a row of '{}' must be a class and {}.", key,
                        is_box         ? "the 4 numbers x, y, width and height"
                        : key == "obb" ? "4 corners"
                                       : "numbers");
      return;
    }
    if (key == "pose" && keypoints_.count == 0) catalogue_.stated_keypoints.shape = keypoints_ = likely_shape(row);
    // The key says what a row is. Rows of another task are read as for detection, and judged with the whole file.
    const bool is_wanted = key == words_for(catalogue_.task).name;
    const TaskSpec task{is_wanted ? catalogue_.task : TaskKind::detect, key == "pose" ? keypoints_ : KeypointShape{}};
    auto outline = outline_of_row(row, task, 1, 1);
    if (key == "segments" && catalogue_.task == TaskKind::segment && row.size() < 7)
      outline = fault_in_polygon_size(row.empty() ? 0 : (row.size() - 1) / 2);
    if (const std::string* fault = std::get_if<std::string>(&outline)) {
      catalogue_.reject(picture, line_, "{}", *fault);
    } else if (row[0] < 0 || row[0] >= static_cast<double>(catalogue_.categories.size()) ||
               row[0] != std::floor(row[0])) {
      catalogue_.reject(picture, line_, "class {} is out of range: 'class_names' has the ids 0-{}. Correct the id.",
                        row[0], catalogue_.categories.size() - 1);
    } else {
      std::get<Outline>(outline).geometry.rotated = key == "obb";
      catalogue_.add_object(picture, static_cast<int>(row[0]), std::get<Outline>(std::move(outline)), false, line_);
    }
  }

  Catalogue& catalogue_;
  int line_ = 0;
  std::string task_;
  KeypointShape keypoints_;
};

void parse_ndjson(Catalogue& catalogue) { NdjsonParser(catalogue).parse(); }

}  // namespace

const LabelFormat ndjson_format{.name = "Ultralytics NDJSON", .extension = ".ndjson", .parse_catalogue = parse_ndjson};

}  // namespace yolamp::data
