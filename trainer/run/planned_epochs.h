#pragma once

#include "trainer/options/train_options.h"
#include "trainer/run/run_state.h"

namespace yolamp::run {

// The number of epochs that the run will have: --epochs, or with --hours an estimate from the epochs so far. It equals
// state.epochs_done() once the time is used up. Since it follows from the history, a checkpoint need not store it.
int planned_epochs(const options::TrainOptions& options, const RunState& state);

}  // namespace yolamp::run
