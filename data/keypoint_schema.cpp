#include "data/keypoint_schema.h"

#include "common/error.h"

namespace yolamp::data {

float KeypointSchema::sigma(int keypoint) const {
  // The nose, then the left and right eye, ear, shoulder, elbow, wrist, hip, knee and ankle.
  constexpr std::array kPersonSigmas{0.026F, 0.025F, 0.035F, 0.079F, 0.072F, 0.062F, 0.107F, 0.087F, 0.089F};
  if (!sigmas.empty()) return sigmas.at(keypoint);
  return is_coco_person() ? kPersonSigmas.at((keypoint + 1) / 2) : 1 / static_cast<float>(shape.count);
}

void require_model_keypoints(KeypointShape data, KeypointShape model, std::string_view place) {
  if (model.count == 0 || data == model) return;
  fail(
      ErrorKind::data,
      "{}: the data set has the keypoints of kpt_shape [{}, {}], but the model has those of [{}, {}]. Use a model that "
      "was trained on these keypoints, or train one.",
      place, data.count, data.values, model.count, model.values);
}

}  // namespace yolamp::data
