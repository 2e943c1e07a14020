#pragma once

#include <cstdint>

// The part of NVML's binary interface that we call. The library comes with the driver, and not every toolkit has its
// header.
namespace yolamp::kernels::cuda {

constexpr const char* kNvmlLibrary = "libnvidia-ml.so.1";
constexpr int kNvmlSuccess = 0;

struct NvmlMemory {
  uint64_t total, free, used;
};

struct NvmlApi {
  int (*init)();
  int (*shut_down)();
  int (*device_at)(const char* pci, void** device);
  int (*memory_of)(void* device, NvmlMemory* memory);
};

}  // namespace yolamp::kernels::cuda
