#include "data/readers/task_judge.h"

#include <algorithm>
#include <numeric>

#include "data/readers/formats/yolo_row.h"

namespace yolamp::data {
namespace {

// Fewer polygons than this may all be rectangles by chance.
constexpr int kRectanglesThatDecide = 50;

}  // namespace

void TaskJudge::add(const TaskEvidence& file, const std::function<Problem(int place)>& problem_at) {
  for (size_t kind = 0; kind < labels_.size(); ++kind) {
    if (labels_[kind] == 0 && file.labels[kind] > 0) {
      firsts_[kind] = problem_at(file.first_places[kind]);
      first_row_sizes_[kind] = file.first_row_sizes[kind];
    }
    labels_[kind] += file.labels[kind];
  }
  rectangles_ += file.rectangles;
  turned_ += file.turned;
}

Problem TaskJudge::problem_with_first(TaskKind kind, std::string_view message) const {
  Problem problem = firsts_.at(static_cast<size_t>(kind));
  problem.message += message;
  return problem;
}

void TaskJudge::refuse(TaskKind first, TaskKind found, std::string_view more) const {
  std::string message = fmt::format("the labels look like {}{}", wrong_task_message(found, task_), more);
  // A wrong kpt_shape spoils every row alike, and so passes for another task.
  const int numbers = first_row_sizes_.at(static_cast<size_t>(first));
  if (const std::string fault = numbers > 0 ? fault_in_row_size(numbers, task_) : ""; !fault.empty())
    message += fmt::format(" If they are meant as {}: {}", words_for(task_.kind).results, fault);
  fail(ErrorKind::data, "{}", problem_with_first(first, message).text());
}

void TaskJudge::warn_once(TaskKind first, std::string_view message, Diagnostics& diagnostics) {
  if (!std::exchange(has_warned_, true)) diagnostics.warnings.push_back(problem_with_first(first, message));
}

void TaskJudge::judge(Diagnostics& diagnostics) {
  using enum TaskKind;
  const TaskKind wanted = task_.kind;
  const int64_t total = std::accumulate(labels_.begin(), labels_.end(), int64_t{0});
  if (wanted == detect || total == 0) return;
  const auto commonest = static_cast<TaskKind>(std::ranges::max_element(labels_) - labels_.begin());
  const bool all_rectangles = 10 * rectangles_ >= 9 * total;
  const bool has_keypoints = suspects_keypoints_ && !all_rectangles;
  if (wanted == pose && task_.keypoints.count == 0 && (has_keypoints || commonest == pose)) {
    fail(
        ErrorKind::data, "{}",
        problem_with_first(commonest,
                           "the labels have keypoints, but there is no 'kpt_shape' to say how many. Add it to the data "
                           "YAML, as in kpt_shape: [17, 3] for 17 points with a visibility each.")
            .text());
  }
  if (has_keypoints && wanted != pose) refuse(commonest, pose);
  // Upright boxes are oriented boxes too, and polygons become such, but only among real ones.
  if (count_of(wanted) == 0 || (wanted == obb && count_of(segment) + count_of(pose) > count_of(obb)))
    refuse(commonest, commonest);
  if (wanted == segment && all_rectangles && turned_ > 0) {
    if (total >= kRectanglesThatDecide)
      refuse(segment, obb, " To take rectangles as masks, end each row with its first corner again.");
    warn_once(segment, "these polygons are rectangles, and so look like " + wrong_task_message(obb, task_),
              diagnostics);
  }
  if (wanted == obb && turned_ == 0) {
    warn_once(obb,
              "no box is turned, so the model cannot learn angles from the labels. For upright boxes, use a detection "
              "model such as yolo11n.",
              diagnostics);
  }
}

}  // namespace yolamp::data
