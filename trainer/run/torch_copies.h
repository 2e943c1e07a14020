#pragma once

#include "trainer/run/run_folder.h"

// A finished run's weights/best.pt and weights/last.pt. They are made from its safetensors files, and can be made again
// at any time, so a failure to write one is only a warning.
namespace yolamp::run {

void write_torch_copies(const RunFolder& folder);
// For a run that was killed just before it wrote them. Any file that is there is kept.
void write_missing_torch_copies(const RunFolder& folder);
// Call this after saving `weights`, so that a finished run which is extended does not keep an outdated copy.
void refresh_torch_copy(const std::filesystem::path& weights);

}  // namespace yolamp::run
