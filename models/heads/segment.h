#pragma once

#include "models/heads/anchor_free.h"
#include "models/heads/modules.h"

// Instance masks: each cell also predicts coefficients, which weight a few prototypes of the whole image.
namespace yolamp::models {

// Reads the arguments of a Segment or Segment26 row.
AnchorFreeOptions segment_options(const HeadCall& call, bool as_yolo26);

}  // namespace yolamp::models
