#include "trainer/step/synthetic_batch.h"

#include <cmath>

#include "common/random.h"
#include "data/keypoint_schema.h"

namespace yolamp::step {
namespace {

// They lie anywhere in the box, and one in four is not labelled.
void add_keypoints(const KeypointShape& shape, Random& random, data::Batch& batch) {
  const data::KeypointSchema schema{shape};
  for (const kernels::Target& target : batch.targets) {
    const auto within = [&](float centre, float side) {
      return centre + side * static_cast<float>(random.uniform(-0.5, 0.5));
    };
    for (int i = 0; i < shape.count; ++i) {
      batch.keypoints.push_back({within(target.box.x, target.box.w), within(target.box.y, target.box.h),
                                 schema.sigma(i), static_cast<int>(random.chance(0.75))});
    }
  }
}

// Each mask is the ellipse in its box. An image's targets grow in size, so the first that covers a pixel is on top.
void add_masks(int stride, data::Batch& batch) {
  const int height = batch.shape.h / stride;
  const int width = batch.shape.w / stride;
  for (int image = 0; image < batch.shape.n; ++image) {
    const auto first = batch.targets.begin() + batch.target_offsets[image];
    const auto end = batch.targets.begin() + batch.target_offsets[image + 1];
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) {
        const auto owner = std::find_if(first, end, [&](const kernels::Target& target) {
          const kernels::CentreBox& box = target.box;
          return std::hypot(((x + 0.5) / width - box.x) / box.w, ((y + 0.5) / height - box.y) / box.h) < 0.5;
        });
        batch.mask_owners.push_back(owner == end ? 0 : static_cast<kernels::MaskOwner>(owner - first + 1));
      }
    }
  }
}

}  // namespace

data::Batch synthetic_targets(const Shape& shape, int classes, const TaskSpec& task) {
  data::Batch batch{.shape = shape, .target_offsets = {0}};
  Random random{hash_name("synthetic targets")};
  const auto between = [&](double low, double high) { return static_cast<float>(random.uniform(low, high)); };
  for (int image = 0; image < shape.n; ++image) {
    for (const double side : {0.05, 0.1, 0.2, 0.4}) {
      batch.targets.push_back(
          {random.below(classes),
           {between(0.3, 0.7), between(0.3, 0.7), between(side, 1.5 * side), between(side, 1.5 * side)}});
    }
    batch.target_offsets.push_back(static_cast<int>(batch.targets.size()));
  }
  if (task.kind == TaskKind::obb) {
    for (kernels::Target& target : batch.targets) target.angle = between(-0.7, 2.3);
  }
  if (task.kind == TaskKind::segment) add_masks(task.mask_stride, batch);
  if (task.kind == TaskKind::pose) add_keypoints(task.keypoints, random, batch);
  return batch;
}

data::Batch synthetic_batch(const Shape& shape, int classes, const TaskSpec& task) {
  data::Batch batch = synthetic_targets(shape, classes, task);
  batch.pixels.resize(shape.elements());
  Random random{hash_name("synthetic pixels")};
  for (uint8_t& level : batch.pixels) level = static_cast<uint8_t>(random.next());
  return batch;
}

}  // namespace yolamp::step
