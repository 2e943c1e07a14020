#pragma once

#include <cstddef>

namespace yolamp {

// The cores that this process may use: the least of its affinity, its cgroup's quota and SLURM_CPUS_PER_TASK.
int available_cores();

// Bytes that this process can still take: the least of the machine's available memory and its cgroup's headroom.
size_t available_memory();

// The most memory that this process has had resident.
size_t peak_resident_memory();

}  // namespace yolamp
