#pragma once

#include <filesystem>
#include <functional>

#include "common/folders.h"
#include "trainer/run/run_state.h"

namespace yolamp::run {

// How far a run has come, according to its summary.json.
struct RunProgress {
  std::string status;
  int epochs = 0;
  bool has_begun = false;
  bool stopped_by_patience = false;
};

// The files of one run. Each is replaced atomically.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}
  // Makes a new folder, with a number added to its name if that is taken.
  static RunFolder create(const std::filesystem::path& wanted, const Numbering& numbering);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path checkpoint() const { return path_ / "checkpoint.safetensors"; }
  std::filesystem::path previous_checkpoint() const { return path_ / "checkpoint.previous.safetensors"; }
  bool has_checkpoint() const;
  std::filesystem::path weights(std::string_view name) const;
  // Whether weights/ has any, from yolamp or from another trainer.
  bool has_weights() const;
  // Empty if there is no summary.json, or it is not one of ours.
  std::optional<RunProgress> read_progress() const;

  // Makes the checkpoint the previous one too, in preparation for the next.
  void keep_checkpoint() const;
  // Renames an old run's checkpoint when a new run starts in its folder, so that it is kept but never resumed by
  // mistake.
  void retire_checkpoints() const;
  // Removes the temporary files of a writer that was killed. Only the holder of the lock may call it.
  void sweep() const;

  void write_results(const RunState& state) const;
  void write_amp(const amp::AmpReport& report) const;
  // `status` is running, stopped, finished, diverged or failed.
  void write_summary(const RunState& state, std::string_view status) const;

 private:
  std::filesystem::path path_;
};

// Whether `file` exists, and is a checkpoint or weights that the run in its folder has saved.
bool is_saved_by_a_run(const std::filesystem::path& file);

// A column of results.csv, under YOLOv5's name.
struct ResultColumn {
  std::string name;
  std::function<double(const EpochResult&)> value;
  bool needs_validation = false;
};

// All columns except the first, `epoch`.
std::vector<ResultColumn> result_columns(const RunState& state);

}  // namespace yolamp::run
