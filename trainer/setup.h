#pragma once

#include "trainer/memory.h"
#include "trainer/model.h"
#include "trainer/options/hyperparameters.h"
#include "trainer/options/train_options.h"
#include "trainer/run/run_folder.h"

namespace yolamp {

// Everything that a run needs before its first step. It is made in the order that finds each mistake soonest: options,
// the device, the model, memory, and only then the data. The run folder comes last, so that a refused run leaves none.
struct Setup {
  // With `resumed`, `state` is that run's checkpoint.
  Setup(OptionValues given, TrainOptions train_options, std::optional<RunFolder> resumed, RunState state);
  Setup(const Setup&) = delete;
  Setup& operator=(const Setup&) = delete;

  OptionValues values;
  TrainOptions options;
  std::unique_ptr<Backend> backend;
  Hyperparameters hyp;  // read with the model, whose family decides its keys
  Model model;
  int image_size;
  ParameterLayout layout;
  LearnerOptions learner;
  MemoryBudget budget;
  int batch_size;
  Dataset dataset;
  RunState start;
  RunFolder folder;

 private:
  Model resumed_model(const RunState& state, const RunFolder& run);
  Model new_model();
  void settle_optimizer();
};

// Logs it, and holds a GPU to the CPU unless told not to.
std::unique_ptr<Backend> open_trusted_backend(const DeviceOptions& options, bool self_check = true);

}  // namespace yolamp
