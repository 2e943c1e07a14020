#pragma once

#include <filesystem>
#include <optional>
#include <unordered_map>
#include <vector>

#include "data/readers/formats/lookalikes.h"
#include "data/readers/formats/task_labels.h"
#include "data/readers/problems.h"

// What the formats with one label file for each image have in common.
namespace yolamp::data {

constexpr int kMostClasses = 100'000;

struct LabelRules {
  // `names` must be set before this is called.
  void index_names();

  int classes = 0;            // the number of ids that a label may use
  bool single_class = false;  // any id or name is accepted, and becomes 0
  std::string names_file;     // for messages
  KeypointShape keypoints;
  bool keep_geometry = false;
  std::vector<std::string> names;
  std::unordered_map<std::string, int> ids;  // by name
  std::vector<std::string> own_names;        // what the ids stand for, if the labels have a class list of their own
  TaskKind task = TaskKind::detect;
  KeypointOrder keypoint_order;
};

// What the label file of one image says.
struct LabelFile {
  std::vector<Annotation> annotations;
  std::vector<Geometry> geometry;  // one for each annotation, if it is kept and any has some
  std::vector<Problem> problems;   // the first kMostListedProblems
  int64_t problem_count = 0;
  std::vector<int> duplicates, without_area, without_box;  // the lines of shapes that were dropped
  std::vector<int> unknown_angles;                         // the lines of angles that were not applied
  RowEvidence evidence;
  TaskEvidence tasks;
  bool uses_class_zero = false;
  bool uses_class_past_last = false;  // the id that equals the class count
};

// The image that a label file is for, and how to read that file.
struct LabelContext {
  const std::filesystem::path& file;  // for messages
  int width, height;                  // 0 if the image is unreadable
  const LabelRules& rules;
};

// Checks the objects that a parser finds, and collects them and its problems.
class LabelCollector {
 public:
  explicit LabelCollector(const LabelContext& context) : context_(context) {}

  // Says where the parser is. `prefix` starts each message, for a format in which lines mean little.
  void move_to(int line, std::string prefix = {});

  template <class... Args>
  std::nullopt_t reject(fmt::format_string<Args...> format, Args&&... args) {
    add_problem(fmt::format(format, std::forward<Args>(args)...));
    return std::nullopt;
  }

  std::optional<int> class_named(const std::string& name);
  // Whether the size that the file states, if it does, is the image's.
  bool fits_image(double width, double height);
  // Whether a shape in pixels can have been made for the image.
  bool fits_image(const Outline& outline);
  // Fits the object to the task and clips its box. Drops it if it has no area or is a duplicate.
  void add(Outline outline, int class_id, bool crowd = false, const std::string& class_name = {});
  int line() const { return line_; }

  LabelFile result;

 private:
  void add_problem(const std::string& message);

  const LabelContext& context_;
  int line_ = 0;
  std::string prefix_;
  Duplicates seen_;
};

}  // namespace yolamp::data
