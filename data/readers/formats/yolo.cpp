// YOLO's text files, which have a row of numbers for each object.
#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "data/readers/formats/formats.h"
#include "data/readers/formats/yolo_row.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace {

class YoloParser {
 public:
  explicit YoloParser(const LabelContext& context) : context_(context), rules_(context.rules), labels_(context) {}

  LabelFile parse(std::string_view text) {
    int line = 0;
    for (const std::string_view row : split(text, '\n')) {
      labels_.move_to(++line);
      const std::vector<std::string> fields = fields_of_row(row.substr(0, row.find('#')));
      if (fields.empty()) continue;
      if (const std::optional<std::vector<double>> numbers = read_numbers(fields)) read_row(*numbers);
    }
    // A number too many or too few in a polygon or its keypoints would otherwise pass for a confidence.
    for (const int odd : has_exact_row_ ? lines_with_spare_ : std::vector<int>()) {
      labels_.move_to(odd);
      labels_.reject(
          "this row has one number to spare, which cannot be a confidence since other rows have none. A {} is missing "
          "or left over. Correct the row.",
          rules_.task == TaskKind::pose ? "keypoint's value" : "point's x or y");
    }
    return std::move(labels_.result);
  }

 private:
  void read_row(std::span<const double> row) {
    const TaskSpec task{rules_.task, rules_.keypoints};
    std::optional<int> class_id;
    if (row.size() >= 5) {
      labels_.result.evidence.add(is_read_with_keypoints(row, task) ? row.first(5) : row);
      class_id = read_class(row.front());
    }
    auto outline = outline_of_row(row, task, std::max(context_.width, 1), std::max(context_.height, 1));
    const std::string* fault = std::get_if<std::string>(&outline);
    if (task.kind != TaskKind::detect) note_task(row, task, fault == nullptr);
    if (fault != nullptr) {
      labels_.reject("{}", *fault);
    } else if (class_id) {
      labels_.add(std::get<Outline>(std::move(outline)), *class_id);
    }
  }

  // The collector counts the rows that it is given.
  void note_task(std::span<const double> row, const TaskSpec& task, bool readable) {
    TaskEvidence& evidence = labels_.result.tasks;
    evidence.rectangles += is_rectangle_row(row, context_.width, context_.height) ? 1 : 0;
    if (!readable) {
      if (row.size() >= 5) evidence.add(task_of_row(row, task), labels_.line(), row.size());
    } else if (!has_spare_number(row, task)) {
      has_exact_row_ = true;
    } else {
      lines_with_spare_.push_back(labels_.line());
    }
  }

  std::optional<std::vector<double>> read_numbers(const std::vector<std::string>& fields) {
    std::vector<double> numbers;
    for (const std::string& field : fields) {
      const std::optional<double> number = parse_number(field);
      if (!number) {
        return labels_.reject("'{}' is not a number. A row is 'class x y width height', with the class as its index.",
                              printable(field));
      }
      if (!std::isfinite(*number))
        return labels_.reject("'{}' is not a finite number. Correct the row or remove it.", printable(field));
      numbers.push_back(*number);
    }
    return numbers;
  }

  std::optional<int> read_class(double id) {
    if (id < 0 || id != std::floor(id))
      return labels_.reject("the class is {}, but must be a whole number from 0. A row starts with its class.", id);
    if (rules_.single_class) return 0;
    if (id < static_cast<double>(rules_.own_names.size()))
      return labels_.class_named(rules_.own_names[static_cast<size_t>(id)]);
    if (!rules_.own_names.empty()) {
      return labels_.reject(
          "class {} is out of range: the class list beside these labels has {} names. Correct the id.", id,
          rules_.own_names.size());
    }
    labels_.result.uses_class_zero |= id == 0;
    labels_.result.uses_class_past_last |= id == rules_.classes;
    if (id < rules_.classes) return static_cast<int>(id);
    return labels_.reject(
        "class {} is out of range: {} names {} {} (0-{}). Correct the id, or add the class to 'names'.", id,
        rules_.names_file, rules_.classes, rules_.classes == 1 ? "class" : "classes", rules_.classes - 1);
  }

  const LabelContext& context_;
  const LabelRules& rules_;
  LabelCollector labels_;
  bool has_exact_row_ = false;
  std::vector<int> lines_with_spare_;
};

LabelFile parse_yolo(std::string_view text, const LabelContext& context) { return YoloParser(context).parse(text); }

}  // namespace

const LabelFormat yolo_format{"YOLO", ".txt", nullptr, parse_yolo};

}  // namespace yolamp::data
