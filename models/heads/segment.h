#pragma once

#include "models/heads/anchor_free.h"
#include "models/heads/modules.h"

// Instance masks: each cell also predicts coefficients, which weight a few prototypes of the whole image.
namespace yolamp::models {

// Reads the arguments of a Segment or Segment26 row.
AnchorFreeOptions segment_options(const HeadCall& call, bool as_yolo26);

// Whether the parameter of this name belongs to YOLO26's semantic branch.
bool is_in_semantic_branch(const Head& head, std::string_view parameter);

}  // namespace yolamp::models
