#pragma once

#include <cstddef>
#include <vector>

namespace yolamp {

// The cores that this process may use: the least of its affinity, its cgroup's quota and SLURM_CPUS_PER_TASK.
int available_cores();

// Bytes that this process can still take: the least of the machine's available memory and its cgroup's headroom.
size_t available_memory();

// The cores in this process's affinity, by number.
std::vector<int> allowed_cores();

// How this process shares its machine with others of the same job. All of the counts include it.
struct Sharing {
  int processes = 1;  // which divide the memory and the cgroup's quota
  int in_task = 1;    // those of them that divide SLURM_CPUS_PER_TASK
  double cores = 0;   // its part of allowed_cores(); 0 for all
};

// From now on available_cores() and available_memory() give this process's part. Call it before threads that ask.
void share_machine(const Sharing& sharing);

// The most memory that this process has had resident.
size_t peak_resident_memory();

}  // namespace yolamp
