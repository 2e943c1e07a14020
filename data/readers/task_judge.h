#pragma once

#include <functional>
#include <string>

#include "data/readers/formats/task_labels.h"
#include "data/readers/problems.h"

namespace yolamp::data {

// Decides whether a data set as a whole was labelled for another task than the model's. That is one error, which
// --skip-bad cannot get past. The evidence adds up over the splits, so that a small one is not judged alone.
class TaskJudge {
 public:
  explicit TaskJudge(const TaskSpec& task) : task_(task) {}

  // `problem_at` gives the file and line of a place, and what a message about it starts with.
  void add(const TaskEvidence& file, const std::function<Problem(int place)>& problem_at);
  // YOLO's rows with keypoints can pass for polygons one by one, but not as a whole.
  void suspect_keypoints() { suspects_keypoints_ = true; }
  // Throws a data error if the labels so far are for another task.
  void judge(Diagnostics& diagnostics);

 private:
  int64_t count_of(TaskKind kind) const { return labels_.at(static_cast<size_t>(kind)); }
  Problem problem_with_first(TaskKind kind, std::string_view message) const;
  [[noreturn]] void refuse(TaskKind first, TaskKind found, std::string_view more = "") const;
  void warn_once(TaskKind first, std::string_view message, Diagnostics& diagnostics);

  TaskSpec task_;
  std::array<int64_t, kTaskWords.size()> labels_{};  // for each task
  std::array<Problem, kTaskWords.size()> firsts_;
  std::array<int, kTaskWords.size()> first_row_sizes_{};
  int64_t rectangles_ = 0, turned_ = 0;
  bool suspects_keypoints_ = false, has_warned_ = false;
};

}  // namespace yolamp::data
