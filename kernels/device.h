#pragma once

#include <memory>
#include <string>

#include "kernels/backend.h"

namespace yolamp {

struct DeviceOptions {
  std::string device = "auto";  // as typed after --device
  int threads = 0;              // on the CPU; 0 takes every available core
  bool deterministic = false;
};

// A form of --device that does not parse is a usage error. A GPU that was asked for and cannot be used is a device
// error that says why; so is `auto` where NVIDIA GPUs are visible but none is usable.
std::unique_ptr<Backend> open_backend(const DeviceOptions& options);

std::unique_ptr<Backend> open_cpu_backend(int threads = 0);

}  // namespace yolamp
