#include <algorithm>

#include "common/text.h"
#include "trainer/options/train_options.h"
#include "trainer/report/sections.h"
#include "trainer/run/planned_epochs.h"

namespace yolamp::report {
namespace {

std::string on_waiting(const run::RunState& state, const options::TrainOptions& options) {
  const double share = recent_speed(state).waiting_share;
  if (share < 0.25) return "";
  return fmt::format("Training waits for data {:.0f}% of the time. {} more --workers than {}, with CPU cores for them.",
                     100 * share,
                     options.cache == data::ImageCache::none ? "Try --cache, which decodes each image once, or" : "Try",
                     options.workers);
}

std::string on_untrained_classes(const run::RunState& state, const LabelStatistics& labels) {
  int count = 0;
  std::string first;
  for (size_t id = 0; id < state.identity.names.size(); ++id) {
    if (labels.val.class_boxes.at(id) == 0 || labels.train.class_boxes.at(id) > 0) continue;
    if (++count == 1) first = state.identity.names[id];
  }
  if (count == 0) return "";
  return fmt::format("The class '{}'{} validation boxes but none to train on, which lowers the mAP.", first,
                     count == 1 ? " has" : fmt::format(" and {} more have", with_commas(count - 1)));
}

std::string on_tiny_boxes(const run::RunState& state, const LabelStatistics& labels) {
  if (labels.sizes.front() <= labels.train.boxes / 5) return "";
  const std::string_view tiles = state.identity.input.is_tiled() ? "a smaller --tile, or " : "a --tile, or ";
  return fmt::format("{:.0f}% of the training boxes have a side under 4 pixels at {} pixels. Try {}a larger --imgsz.",
                     100.0 * labels.sizes.front() / labels.train.boxes, step::size_text(state.identity.input),
                     tasks::task_for(TaskSpec{state.policy().task}).merge != nullptr ? tiles : "");
}

std::string on_low_scores(const run::RunState& state, const options::TrainOptions& options,
                          const LabelStatistics& labels) {
  if (labels.val.images > 0 && labels.val.boxes == 0)
    return "The val split has no box, so every score is 0 and the best weights are just the last. Label its images.";
  const auto updates = state.learner->update.updates;
  if (state.epochs_done() < run::planned_epochs(options, state) || state.best.all.map50 >= 0.05 || updates >= 300)
    return "";
  return fmt::format("mAP50 is near 0, and the weights were updated only {} time{}. Try more --epochs{}.", updates,
                     updates == 1 ? "" : "s", options.weights.empty() ? ", or pretrained --weights" : "");
}

}  // namespace

Speed recent_speed(const run::RunState& state) {
  constexpr size_t kEpochs = 5;
  const auto median = [&](double run::EpochResult::*field) {
    std::vector<double> values;
    for (const run::EpochResult& row : std::span(state.history).last(std::min(kEpochs, state.history.size()))) {
      if (row.images_per_second > 0) values.push_back(row.*field);
    }
    std::ranges::sort(values);
    return values.empty() ? 0 : (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
  };
  return {median(&run::EpochResult::images_per_second), median(&run::EpochResult::waiting_share)};
}

std::vector<std::string> advice(const run::RunState& state, const options::TrainOptions& options,
                                const LabelStatistics& labels) {
  std::vector<std::string> sentences{on_low_scores(state, options, labels), on_untrained_classes(state, labels),
                                     on_tiny_boxes(state, labels), on_waiting(state, options)};
  std::erase(sentences, "");
  return sentences;
}

}  // namespace yolamp::report
