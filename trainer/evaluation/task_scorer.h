#pragma once

#include "trainer/evaluation/scorer.h"

namespace yolamp::evaluation {

// Scores a split by each of a task's metrics.
class TaskScorer {
 public:
  struct Matches {
    std::vector<Outcome> outcomes;
    std::vector<Annotation> truth;  // those that the metric ignores are marked as crowds
  };

  // `split` and `keypoints` must outlive this.
  TaskScorer(const tasks::Task& task, const data::Split& split, const data::KeypointSchema& keypoints, int classes);

  // Matches an image's detections by each metric. Any thread may call it.
  std::vector<Matches> match(int image, std::span<const Detection> detections) const;
  // These are as in Scorer. The details are those of the boxes.
  void add(std::span<const Matches> image);
  void merge(kernels::Ranks& ranks);
  Metrics metrics(ValidationDetails* details = nullptr) const;

 private:
  const data::Split& split_;
  const data::KeypointSchema& keypoints_;
  std::vector<tasks::Metric> metrics_;
  std::vector<Scorer> scorers_;
};

}  // namespace yolamp::evaluation
