#include "kernels/anchor_free_head.h"

#include <limits>

#include "common/error.h"
#include "kernels/peers.h"

namespace yolamp::kernels::op {

AnchorFreeGrid grid_of(const AnchorFreeHead& head) {
  require(!head.levels.empty() && head.classes > 0 && head.bins > 0, "a head has levels, classes and bins");
  if (head.levels.size() > kMaxAnchorFreeLevels) {
    fail(ErrorKind::usage, "The model's head has {} levels, and at most {} are supported. Give Detect fewer inputs.",
         head.levels.size(), kMaxAnchorFreeLevels);
  }
  const AnchorFreeLevel& first = head.levels[0];
  AnchorFreeGrid grid{};
  grid.images = first.boxes.shape.n;
  grid.classes = head.classes;
  grid.bins = head.bins;
  grid.extras = head.extras;
  grid.height = static_cast<float>(first.boxes.shape.h) * first.stride;
  grid.width = static_cast<float>(first.boxes.shape.w) * first.stride;
  int64_t cells = 0;
  for (const AnchorFreeLevel& level : head.levels) {
    const Shape& shape = level.boxes.shape;
    const auto fits = [&](const Tensor& tensor, int channels) {
      return tensor.is_packed() && tensor.dtype == first.boxes.dtype && channels % kChannelAlignment == 0 &&
             tensor.shape == Shape{grid.images, shape.h, shape.w, channels};
    };
    const int score_channels = level.scores.shape.c;
    require(shape.c >= kSides * head.bins && score_channels >= head.classes, "a level has all its logits");
    require(fits(level.boxes, shape.c) && fits(level.scores, score_channels), "a head's tensors are packed and alike");
    require(first.grad_boxes ? fits(level.grad_boxes, shape.c) && fits(level.grad_scores, score_channels)
                             : !level.grad_boxes && !level.grad_scores,
            "a head has all its gradients or none");
    require(level.extras.shape.c >= head.extras.channels &&
                (!level.extras || fits(level.extras, level.extras.shape.c)) &&
                (!level.grad_extras || fits(level.grad_extras, level.extras.shape.c)),
            "a level has all its extras");
    cells += shape.pixels();
    require(cells <= std::numeric_limits<int>::max(), "a batch has fewer than 2^31 cells");
    grid.levels[grid.level_count++] = {shape.h, shape.w, grid.cells_per_image, level.stride};
    grid.cells_per_image += shape.h * shape.w;
  }
  return grid;
}

LogitPlanes planes_of(const AnchorFreeHead& head) {
  const auto plane = [](const Tensor& tensor) { return LogitPlanes::Plane{tensor.data, tensor.pitch}; };
  LogitPlanes planes{.prototypes = plane(head.prototypes),
                     .mask_height = head.prototypes.shape.h,
                     .mask_width = head.prototypes.shape.w};
  for (size_t i = 0; i < head.levels.size(); ++i) {
    planes.scores[i] = plane(head.levels[i].scores);
    planes.extras[i] = plane(head.levels[i].extras);
  }
  return planes;
}

GradientScale LossOperands::gradient_scale() const {
  const AnchorFreeLevel& first = head.levels.at(0);
  require(loss_scale != nullptr || (!first.grad_boxes && !first.grad_extras), "a gradient has a loss scale");
  return {loss_scale, static_cast<float>(batch_images(peers, first.boxes.shape.n)) * weight};
}

}  // namespace yolamp::kernels::op
