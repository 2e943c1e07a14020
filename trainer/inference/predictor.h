#pragma once

#include <functional>
#include <optional>
#include <span>

#include "models/plan/runner.h"
#include "trainer/inference/top_k.h"
#include "trainer/tasks/task.h"

namespace yolamp::inference {

struct PredictorOptions {
  tasks::NmsOptions nms;
  bool single_class = false;   // all of the model's classes count as class 0
  std::vector<int> class_ids;  // if given, the id to report for each of the model's classes, or -1 to leave it out
  std::optional<tasks::NmsOptions> merged;  // for an image whose windows are merged, if they differ from `nms`
};

using tasks::PlacedImage;

struct Fp32Retry {
  bool allowed = true;
  std::function<void(DType failed)> announce;  // called before the second attempt
};

// Turns batches of letterboxed images into detections in each image's own pixels. It serves detect, val, and the
// validation after each epoch.
class Predictor {
 public:
  // The first three must outlive this. It predicts in the precision of `parameters`.
  Predictor(Backend& backend, models::Runner& runner, models::Parameters& parameters, const PredictorOptions& options);

  Backend& backend() const { return backend_; }
  const tasks::Task& task() const { return task_; }
  DType precision() const { return parameters_.precision(); }

  // Returns the detections of each image of a batch. Predictions that are not finite are handled by require_finite().
  std::vector<std::vector<Detection>> predict(const models::Input& input, std::span<const PlacedImage> images);

  // These are the three stages of predict(), for a caller that overlaps them.
  // start() queues the network, and the loss if one is given. It may return before they have run.
  void start(const models::Input& input, const std::optional<models::LossBinding>& loss = {});
  // fetch() waits, passes on the outputs of a few images at a time, and returns whether all of them were finite.
  bool fetch(const std::function<void(std::vector<tasks::ImageOutputs>)>& take);
  // finish() turns one image's outputs into detections, most confident first. Any thread may call it.
  std::vector<Detection> finish(tasks::ImageOutputs outputs, const PlacedImage& image) const;

  // The detections of an image, given those of each of its windows. Any thread may call it.
  std::vector<Detection> merge(std::vector<tasks::WindowDetections> windows) const;

  // Calls `attempt`, which predicts and returns whether the results were finite. If they were not, in a 16-bit format,
  // this switches to fp32 for good and calls it once more. Returns the last attempt's answer.
  bool run_with_retry(const std::function<bool()>& attempt, const Fp32Retry& retry);
  // Like run_with_retry(), but logs a warning before the retry, and throws a data error if fp32 is not finite either.
  void require_finite(const std::function<bool()>& attempt);

 private:
  const models::Graph& graph() const { return parameters_.layout().graph(); }
  tasks::ImageOutputs download_extras(int image) const;

  Backend& backend_;
  models::Runner& runner_;
  models::Parameters& parameters_;
  const tasks::Task& task_;
  PredictorOptions options_;
  TopK top_k_;
};

}  // namespace yolamp::inference
