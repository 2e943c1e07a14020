#include "kernels/cuda/nvml.h"

#include "kernels/cuda/library_search.h"
#include "kernels/discovery/vendors.h"

namespace yolamp::kernels::cuda {

std::optional<double> share_of_memory_in_use(const GpuInfo& gpu) {
  std::string error;
  std::optional<SharedLibrary> library = open_nvidia_library(kNvmlLibrary, error);
  if (!library) return std::nullopt;
  NvmlApi nvml{};
  library->bind(nvml.init, "nvmlInit_v2");
  library->bind(nvml.shut_down, "nvmlShutdown");
  library->bind(nvml.device_at, "nvmlDeviceGetHandleByPciBusId_v2");
  library->bind(nvml.memory_of, "nvmlDeviceGetMemoryInfo");
  if (!library->all_bound(error) || nvml.init() != kNvmlSuccess) return std::nullopt;

  void* device = nullptr;
  NvmlMemory memory{};
  const bool is_known =
      nvml.device_at(gpu.pci.c_str(), &device) == kNvmlSuccess && nvml.memory_of(device, &memory) == kNvmlSuccess;
  if (nvml.shut_down() != kNvmlSuccess || !is_known || memory.total == 0) return std::nullopt;
  return static_cast<double>(memory.used) / static_cast<double>(memory.total);
}

}  // namespace yolamp::kernels::cuda
