#pragma once

#include <filesystem>

#include "trainer/run/run_state.h"

namespace yolamp {

// From a later release, and so not to be taken for damaged.
struct NewerCheckpoint : Error {
  using Error::Error;
};

// Atomically, as safetensors. docs/training.md describes the format.
void write_checkpoint(const std::filesystem::path& path, const RunState& state);

// A damaged file, or one from a newer version, is a data error.
RunState read_checkpoint(const std::filesystem::path& path);

}  // namespace yolamp
