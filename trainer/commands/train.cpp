#include "common/files.h"
#include "common/log.h"
#include "trainer/commands/commands.h"
#include "trainer/loop.h"
#include "trainer/run/checkpoint.h"
#include "trainer/run/resume.h"

namespace yolamp {
namespace {

Output summary_of(const RunFolder& folder) {
  return {.json = read_file(folder.path() / "summary.json", ErrorKind::data)};
}

Output train(const OptionValues& flags) {
  OptionValues values = flags;
  if (values.flag("config")) values.fill_from(Yaml::load(values.text("config"), ErrorKind::usage));
  OptionValues completed = values;
  complete_train_options(completed);

  const std::optional<RunFolder> resumed =
      values.flag("resume") ? find_run(values.text("resume"), completed) : std::nullopt;
  RunState state;
  if (resumed) {
    state = read_checkpoint(resumed->checkpoint());
    adopt_saved_options(values, state, *resumed);
  } else {
    values = completed;
  }
  TrainOptions options = read_train_options(values);
  if (resumed && (state.epochs_done() >= options.epochs || state.out_of_patience)) {
    // It may have been killed between its last checkpoint and its reports.
    resumed->write_results(state);
    resumed->write_summary(state, "finished");
    log::info("{} is finished after {} epochs.{}", resumed->path().string(), state.epochs_done(),
              state.out_of_patience ? "" : " More --epochs would extend it.");
    return summary_of(*resumed);
  }
  // A requeued job must come back to the same folder.
  options.exist_ok = options.exist_ok || values.text("resume") == "auto";
  Setup setup(values, std::move(options), resumed, std::move(state));
  run_training(setup);
  return summary_of(setup.folder);
}

}  // namespace

Command train_command() { return {"train", "Trains a detector", train_option_specs(), train}; }

}  // namespace yolamp
