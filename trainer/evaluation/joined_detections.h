#pragma once

#include <span>
#include <vector>

#include "common/boxes.h"
#include "kernels/ranks.h"

namespace yolamp::evaluation {

// Concatenates every rank's detections, in the order of the ranks. All ranks must call it.
std::vector<Detection> joined_detections(kernels::Ranks& ranks, std::span<const Detection> mine);

}  // namespace yolamp::evaluation
