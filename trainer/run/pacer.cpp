#include "trainer/run/pacer.h"

#include <utility>

#include "common/stop.h"

namespace yolamp {

Pacer::Due Pacer::poll() {
  // If we go on, the next chance to stop comes a step from now.
  stop::set_time_to_save(2 * (std::exchange(since_poll_, {}).seconds() + save_seconds_));
  constexpr std::string_view kCheckpoint = "checkpoint";
  const std::string mine = stop::requested()                    ? stop::cause()
                           : since_save_.seconds() >= interval_ ? std::string(kCheckpoint)
                                                                : "";
  Due due = Due::nothing;
  for (const std::string& wish : ranks_.gather(mine)) {
    if (wish == kCheckpoint) {
      due = Due::checkpoint;
    } else if (!wish.empty()) {
      stop::request(wish);
      return Due::stop;
    }
  }
  return due;
}

void Pacer::saved(double seconds_taken) {
  save_seconds_ = seconds_taken;
  since_save_ = since_poll_ = {};
}

}  // namespace yolamp
