#pragma once

#include "trainer/distributed/team.h"
#include "trainer/memory.h"
#include "trainer/model.h"
#include "trainer/options/hyperparameters.h"
#include "trainer/options/train_options.h"
#include "trainer/run/folder_lock.h"
#include "trainer/run/run_folder.h"

namespace yolamp {

// What a run starts from.
struct Origin {
  std::optional<RunFolder> resumed;
  RunState state;                    // its checkpoint
  std::unique_ptr<FolderLock> lock;  // on rank 0, if the folder is there already
};

// Everything that a run needs before its first step. It is made in the order that finds each mistake soonest: options,
// the device, the model, memory, and only then the data. The run folder comes last, so that a refused run leaves none.
struct Setup {
  Setup(Ranks& job, OptionValues given, TrainOptions train_options, Origin origin);
  Setup(const Setup&) = delete;
  Setup& operator=(const Setup&) = delete;

  Ranks& ranks;
  std::unique_ptr<FolderLock> lock;  // rank 0's
  OptionValues values;
  TrainOptions options;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Team> team;
  Hyperparameters hyp;  // read with the model, whose family decides its keys
  Model model;
  int image_size;
  ParameterLayout layout;
  LearnerOptions learner;
  MemoryBudget budget;
  int batch_size;  // over all ranks
  Dataset dataset;
  RunState start;
  RunFolder folder;

 private:
  Model resumed_model(const RunState& state, const RunFolder& run);
  Model new_model();
  void settle_optimizer();
  void begin_run(uint64_t data_fingerprint);
  void prepare_folder(bool resumed);
};

// Logs it, and holds a GPU to the CPU unless told not to.
std::unique_ptr<Backend> open_trusted_backend(const DeviceOptions& options, bool self_check = true);

}  // namespace yolamp
