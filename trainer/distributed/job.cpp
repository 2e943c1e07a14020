#include "trainer/distributed/job.h"

#include "trainer/distributed/sole_rank.h"

namespace yolamp {

void run_job(const JobOptions& options, const std::function<void(Ranks&, const std::string&)>& body) {
  body(sole_rank(), options.device);
}

}  // namespace yolamp
