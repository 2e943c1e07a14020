#pragma once

#include <driver_types.h>
#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace yolamp::sim {

struct Launch {
  const char* name = "";
  dim3 grid;
  dim3 block;
  void (*run_thread)(const void* arguments) = nullptr;
};

constexpr int64_t volume(dim3 size) { return int64_t{size.x} * size.y * size.z; }

// Copies `arguments`, and queues the kernel.
cudaError_t launch_kernel(const Launch& launch, std::span<const std::byte> arguments, cudaStream_t stream);

// Whether the current device can run this build's kernels. Makes a context on it.
cudaError_t load_kernels();

}  // namespace yolamp::sim
