#pragma once

#include <vector>

#include "kernels/device.h"

namespace yolamp::kernels {

// For --device idle: puts first the GPUs of which other processes hold the least memory. It makes no context.
void sort_by_idleness(std::vector<GpuInfo>& gpus);

}  // namespace yolamp::kernels
