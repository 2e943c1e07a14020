#pragma once

#include <cstdint>

#include "kernels/math/optimizer.h"
#include "trainer/tasks/policy.h"

// The settings that change as a run progresses.
namespace yolamp::tasks {

// The learning rates, momentum and gradient accumulation of each batch. Batches are counted from the start of the run.
struct RateSchedule {
  const TrainingPolicy& policy;
  Hyperparameters hyp;
  kernels::OptimizerKind optimizer = kernels::OptimizerKind::sgd;
  bool cosine = false;
  int epochs = 0;
  int batches_per_epoch = 0;
  int batch_size = 0;
  // The warm-up has no least length and ends before the last epoch, and no update waits for more than the whole run.
  bool fit_short_run = false;

  kernels::UpdateSettings settings(int64_t batch) const;
  // How many batches' gradients an update at `batch` waits for.
  int accumulation(int64_t batch) const;

 private:
  double warmup_share(int64_t batch) const;
};

// The weight of the one-to-many branch in an end-to-end head's gradient. It falls during training, in favour of the
// one-to-one branch, which makes the predictions.
float one_to_many_share(int epoch, int epochs);

// Whether `epoch` is among the last `close_mosaic`. A run shorter than that keeps its mosaics, or with
// `fit_short_run` has none.
bool mosaic_is_closed(const Hyperparameters& hyp, int epoch, int epochs, bool fit_short_run = false);

}  // namespace yolamp::tasks
