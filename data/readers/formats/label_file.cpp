#include "data/readers/formats/label_file.h"

#include "common/text.h"
#include "data/readers/paths.h"

namespace yolamp::data {

void LabelRules::index_names() {
  for (int id = 0; id < std::ssize(names); ++id) ids.emplace(trim_spaces(names[id]), id);
}

void LabelCollector::move_to(int line, std::string prefix) {
  line_ = line;
  prefix_ = std::move(prefix);
}

void LabelCollector::add_problem(const std::string& message) {
  if (result.problems.size() < kMostListedProblems)
    result.problems.push_back({context_.file.string(), line_, prefix_ + message});
  ++result.problem_count;
}

std::optional<int> LabelCollector::class_named(const std::string& name) {
  const LabelRules& rules = context_.rules;
  if (rules.single_class) return 0;
  if (const auto found = rules.ids.find(name); found != rules.ids.end()) return found->second;
  return reject("'{}' is no class of {}. Correct it, or add it there.{}", printable(name), rules.names_file,
                result.problems.size() < kMostListedProblems ? did_you_mean(name, rules.names) : "");
}

// labelImg writes a size of 0 for an image whose extension is wrong.
bool LabelCollector::fits_image(double width, double height) {
  const auto stated_width = static_cast<int>(width);
  const auto stated_height = static_cast<int>(height);
  if (stated_width <= 0 || stated_height <= 0 || context_.width == 0 ||
      (stated_width == context_.width && stated_height == context_.height))
    return true;
  reject("the image is said to be {}x{}, but is {}x{}. {}", stated_width, stated_height, context_.width,
         context_.height, size_mismatch_hint(stated_width, stated_height, context_.width, context_.height));
  return false;
}

bool LabelCollector::fits_image(const Outline& outline) {
  const Box& box = outline.box;
  if (context_.width == 0) return true;
  if (box.x2 <= 1 && box.y2 <= 1 && box.area() > 0 && box.area() < 1) {
    reject("the box looks normalized, but must be in pixels. Multiply it by {}x{}.", context_.width, context_.height);
    return false;
  }
  if (!overshoots(box, outline.may_overshoot, static_cast<float>(context_.width), static_cast<float>(context_.height)))
    return true;
  reject(
      "the box ({:g}, {:g}) to ({:g}, {:g}) reaches well outside its image. Check that it was made for an image of "
      "{}x{}.",
      box.x1, box.y1, box.x2, box.y2, context_.width, context_.height);
  return false;
}

void LabelCollector::add(Outline outline, int class_id, bool crowd, const std::string& class_name) {
  const LabelRules& rules = context_.rules;
  if (rules.task != TaskKind::detect) result.tasks.add(outline, rules.task, line_);
  const ObjectContext object{context_.width, context_.height, rules.keypoint_order.names_for(class_name), crowd};
  if (const std::string fault = fit_to_task(outline, {rules.task, rules.keypoints}, object); !fault.empty()) {
    add_problem(fault);
    return;
  }
  const Box box = context_.width == 0
                      ? outline.box
                      : outline.box.clipped(static_cast<float>(context_.width), static_cast<float>(context_.height));
  if (box.width() <= 0 || box.height() <= 0) {
    result.without_area.push_back(line_);
  } else if (seen_.repeats({box, class_id, crowd}, outline.geometry, rules.task)) {
    result.duplicates.push_back(line_);
  } else {
    result.annotations.push_back({box, class_id, crowd});
    if (rules.keep_geometry)
      append_geometry(result.geometry, result.annotations.size() - 1, std::move(outline.geometry));
  }
}

}  // namespace yolamp::data
