#include "trainer/run/torch_copies.h"

#include "common/files.h"
#include "common/folders.h"
#include "common/log.h"
#include "common/shell.h"
#include "models/export/torch/archive.h"
#include "models/export/torch/checkpoint.h"
#include "models/weights/model.h"
#include "trainer/run/run_data.h"

namespace yolamp::run {
namespace fs = std::filesystem;
namespace {

enum class CopyWhen { always, missing, earlier_copy };

bool is_due(const fs::path& copy, CopyWhen when) {
  if (when == CopyWhen::always) return true;
  return when == CopyWhen::missing ? !surely_exists(copy) : surely_exists(copy) && !models::is_foreign_archive(copy);
}

void write_torch_copy(const fs::path& weights, CopyWhen when) {
  const fs::path copy = fs::path(weights).replace_extension("pt");
  try {
    if (!is_due(copy, when) || !surely_exists(weights)) return;
    const models::Model model = models::trained_model(models::read_weights(weights), weights.string());
    if (models::is_foreign_archive(copy)) {
      const fs::path aside = fs::path(copy).replace_extension("replaced.pt");
      rename_file(copy, aside);
      log::warn("Another program saved {}, so it is kept as {}.", copy.string(), aside.filename().string());
    }
    models::write_torch_checkpoint(copy, model.graph, model.weights, false, data_of_run(weights));
    if (when == CopyWhen::always && weights.stem() == "best")
      models::warn_if_rebuilt_differently(model.graph, model.weights);
  } catch (const std::exception& error) {
    log::warn(
        "{}\n{} was not written, but the run is not affected. To write it: yolamp export --format pt --weights {}",
        error.what(), copy.filename().string(), shell_word(weights.string()));
  }
}

}  // namespace

void write_torch_copies(const RunFolder& folder) {
  for (const char* name : {"best", "last"}) write_torch_copy(folder.weights(name), CopyWhen::always);
}

void write_missing_torch_copies(const RunFolder& folder) {
  for (const char* name : {"best", "last"}) write_torch_copy(folder.weights(name), CopyWhen::missing);
}

void refresh_torch_copy(const fs::path& weights) { write_torch_copy(weights, CopyWhen::earlier_copy); }

}  // namespace yolamp::run
