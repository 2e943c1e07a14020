#include "trainer/evaluation/task_scorer.h"

#include <algorithm>
#include <map>

namespace yolamp::evaluation {
namespace {

int most_objects_of_a_class(const data::Split& split) {
  int most = 0;
  for (const data::LabelledImage& image : split) {
    std::map<int, int> counts;
    for (const Annotation& object : image.annotations) {
      if (!object.crowd) most = std::max(most, ++counts[object.class_id]);
    }
  }
  return most;
}

SecondScores as_second(const Scores& scores) {
  return {scores.precision, scores.recall, scores.map50, scores.map50_95};
}

}  // namespace

TaskScorer::TaskScorer(const tasks::Task& task, const data::Split& split, const data::KeypointSchema& keypoints,
                       int classes)
    : split_(split), keypoints_(keypoints), metrics_{task.boxes} {
  if (task.second) {
    // With a lower limit, the most crowded image could never be found in full.
    int& limit = metrics_.emplace_back(*task.second).detections_per_class;
    limit = std::max(limit, most_objects_of_a_class(split));
  }
  scorers_.assign(metrics_.size(), Scorer(classes));
}

std::vector<TaskScorer::Matches> TaskScorer::match(int image, std::span<const Detection> detections) const {
  const std::vector<Annotation>& objects = split_[image].annotations;
  std::vector<Matches> matches;
  for (const tasks::Metric& metric : metrics_) {
    const tasks::Truth truth = metric.truth_of(split_[image], keypoints_);
    matches.push_back({match_detections(image, detections, objects, truth, metric.detections_per_class), objects});
    for (size_t i = 0; i < truth.ignored.size(); ++i) matches.back().truth[i].crowd |= truth.ignored[i];
  }
  return matches;
}

void TaskScorer::add(std::span<const Matches> image) {
  for (size_t i = 0; i < scorers_.size(); ++i) scorers_[i].add(image[i].outcomes, image[i].truth);
}

void TaskScorer::merge(kernels::Ranks& ranks) {
  for (Scorer& scorer : scorers_) scorer.merge(ranks);
}

Metrics TaskScorer::metrics(ValidationDetails* details) const {
  Metrics result = scorers_.front().metrics(details);
  if (scorers_.size() == 1) return result;
  const Metrics second = scorers_.back().metrics();
  result.all.second = as_second(second.all);
  for (size_t id = 0; id < result.classes.size(); ++id) result.classes[id].second = as_second(second.classes[id]);
  return result;
}

}  // namespace yolamp::evaluation
