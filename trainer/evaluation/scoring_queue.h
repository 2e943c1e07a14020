#pragma once

#include <functional>
#include <vector>

#include "common/thread_pool.h"
#include "data/dataset.h"
#include "trainer/evaluation/task_scorer.h"
#include "trainer/inference/predictor.h"

namespace yolamp::evaluation {

// Holds windows whose outputs have been downloaded, so that the host can score them while the device runs the next
// batch. An image's windows come one after another, and the last one is the whole image.
class ScoringQueue {
 public:
  using OnImage = std::function<void(int image, std::span<const Detection> detections)>;

  // The references must outlive this. Give `sharing` if an image's windows may be spread over several ranks.
  ScoringQueue(const inference::Predictor& predictor, const data::Split& split, ThreadPool& threads, TaskScorer& scorer,
               OnImage on_image, kernels::Ranks* sharing)
      : predictor_(predictor),
        split_(split),
        threads_(threads),
        scorer_(scorer),
        on_image_(std::move(on_image)),
        sharing_(sharing) {}

  void add(const data::Placement& placement, tasks::ImageOutputs outputs) {
    waiting_.push_back({placement, std::move(outputs)});
  }
  // Post-processes the waiting windows in parallel, and then hands on each complete image in the order that they came.
  void score();
  // Every rank must call this after each batch. It passes each window to the rank that scores its image.
  void end_batch();

 private:
  struct Waiting {
    data::Placement placement;
    tasks::ImageOutputs outputs;
  };

  std::vector<tasks::WindowDetections> finish_waiting();
  void take(std::vector<tasks::WindowDetections> windows);

  const inference::Predictor& predictor_;
  const data::Split& split_;
  ThreadPool& threads_;
  TaskScorer& scorer_;
  OnImage on_image_;
  kernels::Ranks* sharing_;
  std::vector<Waiting> waiting_;
  std::vector<tasks::WindowDetections> unshared_;    // of this batch
  std::vector<tasks::WindowDetections> incomplete_;  // the windows so far of the current image
};

}  // namespace yolamp::evaluation
