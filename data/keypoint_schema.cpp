#include "data/keypoint_schema.h"

namespace yolamp::data {

float KeypointSchema::sigma(int keypoint) const {
  // The nose, then the left and right eye, ear, shoulder, elbow, wrist, hip, knee and ankle.
  constexpr std::array kPersonSigmas{0.026F, 0.025F, 0.035F, 0.079F, 0.072F, 0.062F, 0.107F, 0.087F, 0.089F};
  if (!sigmas.empty()) return sigmas.at(keypoint);
  return is_coco_person() ? kPersonSigmas.at((keypoint + 1) / 2) : 1 / static_cast<float>(shape.count);
}

}  // namespace yolamp::data
