#include "common/files.h"
#include "common/log.h"
#include "common/stop.h"
#include "trainer/commands/commands.h"
#include "trainer/distributed/agreement.h"
#include "trainer/distributed/job.h"
#include "trainer/loop.h"
#include "trainer/options/time_limit.h"
#include "trainer/run/resume.h"

namespace yolamp {
namespace {

std::string summary_of(const RunFolder& folder) { return read_file(folder.path() / "summary.json", ErrorKind::data); }

OptionValues completed(OptionValues values) {
  complete_train_options(values);
  return values;
}

// The lock comes first, since a job that is still running may yet write a newer checkpoint.
Origin lead_origin(const OptionValues& values) {
  Origin origin;
  const std::filesystem::path named = std::filesystem::path(values.text("project")) / values.text("name");
  std::error_code ignored;
  if (values.text("resume") == "auto" && is_directory(named, ignored))
    origin.lock = std::make_unique<FolderLock>(named);
  if (values.flag("resume")) origin.resumed = find_run(values.text("resume"), values);
  if (!origin.resumed) return origin;
  if (!origin.lock) origin.lock = std::make_unique<FolderLock>(origin.resumed->path());
  origin.state = read_last_good(*origin.resumed, true);
  return origin;
}

Origin find_origin(const OptionValues& values, Ranks& ranks) {
  Origin origin = ranks.rank() == 0 ? lead_origin(values) : Origin{};
  const std::string folder = from_lead(ranks, origin.resumed ? origin.resumed->path().string() : "");
  if (ranks.rank() > 0 && !folder.empty()) origin.state = read_last_good(origin.resumed.emplace(folder), false);
  return origin;
}

// It may have been killed between its last checkpoint and its reports.
Output report_finished(const RunFolder& folder, const RunState& state) {
  folder.write_results(state);
  folder.write_summary(state, "finished");
  log::info("{} is finished after {} epochs.{}", folder.path().string(), state.epochs_done(),
            state.out_of_patience ? "" : " More --epochs would extend it.");
  return {.json = summary_of(folder)};
}

Output train_rank(OptionValues values, Ranks& ranks, const std::string& device) {
  const bool leads = ranks.rank() == 0;
  Origin origin = find_origin(completed(values), ranks);
  if (origin.resumed) {
    adopt_saved_options(values, origin.state, *origin.resumed);
  } else {
    complete_train_options(values);
  }
  TrainOptions options = read_train_options(values);
  options.device.device = device;
  // A requeued job must come back to the same folder.
  options.exist_ok = options.exist_ok || values.text("resume") == "auto";
  apply_time_limit(values);
  if (origin.resumed && (origin.state.epochs_done() >= options.epochs || origin.state.out_of_patience))
    return leads ? report_finished(*origin.resumed, origin.state) : Output{};

  Setup setup(ranks, std::move(values), std::move(options), std::move(origin));
  std::optional<Error> stopped = run_training(setup);
  return {.json = leads ? summary_of(setup.folder) : "", .error = std::move(stopped)};
}

Output train(const OptionValues& flags) {
  stop::listen_to_signals();
  OptionValues values = flags;
  if (values.flag("config")) values.fill_from(Yaml::load(values.text("config"), ErrorKind::usage));
  if (values.flag("resume")) {
    if (const std::optional<RunFolder> run = find_run(values.text("resume"), completed(values)))
      adopt_saved_device(values, *run);
  }
  Output output;
  run_job({values.text("device"), values.number("rank_timeout", 1, 1e9)},
          [&](Ranks& ranks, const std::string& device) { output = train_rank(values, ranks, device); });
  return output;
}

}  // namespace

Command train_command() { return {"train", "Trains a detector", train_option_specs(), train}; }

}  // namespace yolamp
