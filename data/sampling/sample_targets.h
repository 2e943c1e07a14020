#pragma once

#include <span>
#include <vector>

#include "data/images/image.h"
#include "data/keypoint_schema.h"
#include "data/sampling/placed_object.h"
#include "kernels/math/targets.h"

namespace yolamp::data {

// The last step of a sample, which scales its frame to the size of the batch, and may flip it.
struct FrameView {
  Size frame, output;
  bool flip_x = false, flip_y = false;

  Homography to_output() const;
};

// One image's part of kernels::Targets.
struct SampleTargets {
  std::vector<kernels::Target> rows;
  std::vector<kernels::TargetKeypoint> keypoints;
  std::vector<kernels::MaskOwner> mask_owners;
};

// The size of an image's map of mask owners, which is 0 unless the task has masks.
Size mask_size(const TaskSpec& task, Size output);

// The task's targets, with a row for each of the objects, which are in the frame.
SampleTargets make_targets(std::span<const PlacedObject> objects, const FrameView& view, const TaskSpec& task,
                           const KeypointSchema& schema);

}  // namespace yolamp::data
