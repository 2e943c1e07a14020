#include "data/augmentation.h"

#include <algorithm>
#include <functional>

namespace yolamp::data {

bool borrows_images(const Augmentation& augmentation) {
  return augmentation.cutmix > 0 ||
         (augmentation.copy_paste > 0 && augmentation.copy_paste_mode == CopyPasteMode::mixup);
}

bool needs_polygons(const Augmentation& augmentation, const InputSpec& input) {
  return augmentation.degrees > 0 || augmentation.shear > 0 || augmentation.perspective > 0 ||
         augmentation.copy_paste > 0 || augmentation.cutmix > 0 || input.is_tiled();
}

Augmentation suited_to(const InputSpec& input, Augmentation augmentation) {
  if (input.channels != 3) augmentation.hsv_v = 0;
  // Three bands that are each scaled in their own way no longer make up a colour, but still have a brightness.
  const bool ranges_differ = std::ranges::adjacent_find(input.ranges, std::not_equal_to()) != input.ranges.end();
  if (input.channels != 3 || ranges_differ) augmentation.hsv_h = augmentation.hsv_s = augmentation.bgr = 0;
  return augmentation;
}

Augmentation suited_to(const TaskSpec& task, const KeypointSchema& keypoints, Augmentation augmentation) {
  if (task.kind != TaskKind::pose || !keypoints.flip_index.empty()) return augmentation;
  augmentation.fliplr = augmentation.flipud = 0;
  if (augmentation.copy_paste_mode == CopyPasteMode::flip) augmentation.copy_paste = 0;
  return augmentation;
}

}  // namespace yolamp::data
