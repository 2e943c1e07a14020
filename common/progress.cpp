#include "common/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "common/log.h"

namespace yolamp {

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

Progress::~Progress() { log::status_line({}); }

bool Progress::due() const { return clock_.seconds() >= next_draw_ && isatty(STDERR_FILENO) != 0; }

void Progress::update(int64_t done, std::string_view note) {
  if (!due() || done <= already_) return;
  constexpr int kWidth = 16;
  const double elapsed = clock_.seconds();
  const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total_));
  const double left =
      elapsed * static_cast<double>(std::max<int64_t>(total_ - done, 0)) / static_cast<double>(done - already_);
  const std::string filled(static_cast<size_t>(share * kWidth), '=');
  log::status_line(
      fmt::format("{} [{:<{}}] {}/{} ETA {}  {}", label_, filled, kWidth, done, total_, format_duration(left), note));
  next_draw_ = elapsed + 0.2;
}

}  // namespace yolamp
