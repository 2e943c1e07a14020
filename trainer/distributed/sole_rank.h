#pragma once

#include "kernels/ranks.h"

namespace yolamp {

// The ranks of a job of one process.
Ranks& sole_rank();

}  // namespace yolamp
