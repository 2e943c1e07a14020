#pragma once

#include <cstdint>

#include "kernels/math/box_overlap.h"

// The ground truth of a batch, as the losses read it.
namespace yolamp::kernels {

// An object. Its x and width are fractions of the image's width, and its y and height of the image's height.
struct Target {
  int class_id;
  CentreBox box;
  float angle = 0;  // of an oriented box, in radians; the box is turned once it is in pixels
};

struct TargetKeypoint {
  float x, y;   // fractions of the image's width and height
  float sigma;  // of the object keypoint similarity
  int labelled;
};

// The object that a pixel of a mask shows: 1 for the image's first target, and 0 for the background. One such map for
// each image holds all of its masks, so a crowd takes no more memory than one object.
using MaskOwner = int32_t;

// Image i owns rows[offsets[i]] up to rows[offsets[i + 1]]. The host does not know how many there are,
// only that no offset exceeds `capacity`.
struct Targets {
  const Target* rows = nullptr;
  const int* offsets = nullptr;
  int capacity = 0;
  const TargetKeypoint* keypoints = nullptr;  // for pose: those of each row in turn
  const MaskOwner* mask_owners = nullptr;     // for masks: (image, y, x), with the size of the prototypes
};

}  // namespace yolamp::kernels
