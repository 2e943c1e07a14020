#include "trainer/run/planned_epochs.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace yolamp::run {
namespace {

double seconds_of(std::span<const EpochResult> epochs) {
  double seconds = 0;
  for (const EpochResult& epoch : epochs) seconds += epoch.seconds;
  return seconds;
}

// At least 1. Only the latest epochs set the pace, since the first is slow and a resumed run may have another device.
int epochs_left(std::span<const EpochResult> history, double seconds) {
  const std::span<const EpochResult> latest = history.last(std::min<size_t>(history.size(), 5));
  const double pace = seconds_of(latest) / static_cast<double>(latest.size());
  return static_cast<int>(std::clamp(std::round((seconds - seconds_of(history)) / pace), 1.0, 1e6));
}

}  // namespace

int planned_epochs(const options::TrainOptions& options, const RunState& state) {
  if (!options.seconds) return options.epochs;
  const std::span<const EpochResult> history = state.history;
  // Nothing is known of the pace yet, and the first epoch must not be planned as the last.
  if (history.empty()) return std::max(options.epochs, 2);
  const bool was_the_last = history.size() > 1 && epochs_left(history.first(history.size() - 1), *options.seconds) == 1;
  // A run ends only on a validated epoch, so that it has best weights under --noval too.
  const bool is_over = (was_the_last || seconds_of(history) >= *options.seconds) && history.back().validated();
  return state.epochs_done() + (is_over ? 0 : epochs_left(history, *options.seconds));
}

}  // namespace yolamp::run
