#include "trainer/evaluation/validate.h"

#include <algorithm>

#include "common/progress.h"
#include "trainer/learner.h"

namespace yolamp {
namespace {

// Keeps each row's best class as its only one.
std::vector<float> as_one_class(std::span<const float> rows, int classes) {
  std::vector<float> merged;
  for (; !rows.empty(); rows = rows.subspan(kFirstClass + classes)) {
    merged.insert(merged.end(), rows.begin(), rows.begin() + kFirstClass);
    merged.push_back(std::ranges::max(rows.subspan(kFirstClass, classes)));
  }
  return merged;
}

bool all_finite(std::span<const float> values) {
  int count = 0;  // no early exit, so that the loop is vectorised
  for (const float value : values) count |= static_cast<int>(!is_finite(value));
  return count == 0;
}

}  // namespace

Losses mean_losses(const LossRecord& record) {
  Losses losses{};
  for (int i = 0; i < kLossTerms && record.finite_batches > 0; ++i) losses[i] = record.sums[i] / record.finite_batches;
  return losses;
}

Validation validate(Backend& backend, Runner& runner, Parameters& parameters, const Split& split, Loader& loader,
                    const ValidationOptions& options) {
  const int classes = parameters.layout().graph().head.classes;
  const bool merge = options.single_class && classes > 1;
  const auto record = Buffer<LossRecord>::zeros(backend, 1);
  Scorer scorer(merge ? 1 : classes);
  Validation result;
  Progress progress("validating", loader.batches());
  int done = 0;
  loader.start();
  while (const Batch* batch = loader.next()) {
    auto placement = batch->placements.begin();
    for (const Input& part : input_of(*batch).in_parts(options.images_at_once)) {
      runner.run(Mode::validation, part, parameters, {options.loss, record.data()});
      const std::vector<float> predictions = runner.predictions();
      result.finite = result.finite && all_finite(predictions);
      const size_t per_image = predictions.size() / part.shape.n;
      for (int i = 0; i < part.shape.n; ++i, ++placement) {
        const auto rows = std::span(predictions).subspan(i * per_image, per_image);
        std::vector<Detection> detections = merge ? non_max_suppression(as_one_class(rows, classes), 1, options.nms)
                                                  : non_max_suppression(rows, classes, options.nms);
        const LabelledImage& image = split[placement->image];
        for (Detection& detection : detections) {
          detection.box = placement->to_image(detection.box)
                              .clipped(static_cast<float>(image.width), static_cast<float>(image.height));
        }
        scorer.add(placement->image, detections, image.annotations);
      }
    }
    progress.update(++done);
  }
  const LossRecord losses = record.get();
  result.metrics = scorer.metrics();
  result.losses = mean_losses(losses);
  result.finite = result.finite && losses.non_finite_batches == 0;
  return result;
}

std::string metrics_table(const Metrics& metrics, std::span<const std::string> names) {
  std::string table = fmt::format("{:<20} {:>7} {:>7} {:>9} {:>7} {:>7} {:>8}", "class", "images", "boxes", "precision",
                                  "recall", "mAP50", "mAP50-95");
  const auto add_row = [&](std::string_view name, const Scores& scores) {
    table += fmt::format("\n{:<20} {:>7} {:>7} {:>9.3f} {:>7.3f} {:>7.3f} {:>8.3f}", name, scores.images, scores.boxes,
                         scores.precision, scores.recall, scores.map50, scores.map50_95);
  };
  add_row("all", metrics.all);
  for (size_t i = 0; i < metrics.classes.size() && metrics.classes.size() > 1; ++i) {
    if (metrics.classes[i].boxes > 0) add_row(names[i], metrics.classes[i]);
  }
  return table;
}

}  // namespace yolamp
