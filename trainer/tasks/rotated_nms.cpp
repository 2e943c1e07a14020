#include "trainer/tasks/rotated_nms.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/math/rotated_overlap.h"

namespace yolamp::tasks {
namespace {

// All of one class's candidates so far. There may be thousands, so a vectorised test first rules out the distant ones.
class EarlierBoxes {
 public:
  // ProbIoU exceeds `limit` only where Bhattacharyya's distance is under -log(1 - (1 - limit)^2). Along either axis,
  // that distance is at least a quarter of the squared offset over the sum of the variances. A little is added to allow
  // for rounding.
  explicit EarlierBoxes(float limit) : limit_(limit), reach_(1e-3F - 4.1F * std::log(limit * (2 - limit) + 1e-8F)) {}

  // Adds the box, and returns whether it overlaps an earlier one by more than the limit.
  bool add(const RotatedBox& box) {
    const float cos_squared = std::pow(std::cos(box.angle), 2.F);
    const float along = box.width * box.width / 12;
    const float across = box.height * box.height / 12;
    const Point variance{std::lerp(across, along, cos_squared), std::lerp(along, across, cos_squared)};
    const bool suppressed = overlaps(box, variance);
    const size_t lane = boxes_.size() % kLanes;
    Block& block = lane == 0 ? blocks_.emplace_back() : blocks_.back();
    block.x[lane] = box.centre.x;
    block.y[lane] = box.centre.y;
    block.variance_x[lane] = variance.x;
    block.variance_y[lane] = variance.y;
    boxes_.push_back(box);
    return suppressed;
  }

 private:
  static constexpr size_t kLanes = 16;

  struct Block {
    std::array<float, kLanes> x{}, y{}, variance_x{}, variance_y{};
  };

  static float prob_iou(const RotatedBox& a, const RotatedBox& b) {
    const kernels::CentreBox relative{b.centre.x - a.centre.x, b.centre.y - a.centre.y, b.width, b.height};
    return kernels::probabilistic_iou({0, 0, a.width, a.height}, a.angle, relative, b.angle, 0).overlap.value;
  }

  bool overlaps(const RotatedBox& box, Point variance) const {
    for (size_t first = 0; first < boxes_.size(); first += kLanes) {
      const Block& block = blocks_[first / kLanes];
      std::array<int, kLanes> is_near{};
      int any_is_near = 0;
      for (size_t i = 0; i < kLanes; ++i) {
        const float dx = block.x[i] - box.centre.x;
        const float dy = block.y[i] - box.centre.y;
        is_near[i] = static_cast<int>(dx * dx <= reach_ * (block.variance_x[i] + variance.x)) &
                     static_cast<int>(dy * dy <= reach_ * (block.variance_y[i] + variance.y));
        any_is_near |= is_near[i];
      }
      for (size_t i = 0; any_is_near != 0 && i < std::min(kLanes, boxes_.size() - first); ++i) {
        if (is_near[i] != 0 && prob_iou(boxes_[first + i], box) > limit_) return true;
      }
    }
    return false;
  }

  float limit_, reach_;
  std::vector<RotatedBox> boxes_;
  std::vector<Block> blocks_;
};

}  // namespace

RotatedBox rotated_box_of(const kernels::BoxCandidate& candidate, const ImageOutputs& outputs) {
  // Nothing keeps YOLO26's sides positive.
  return {{candidate.box[0], candidate.box[1]},
          std::abs(candidate.box[2]),
          std::abs(candidate.box[3]),
          outputs.extras_of(candidate).front()};
}

std::vector<kernels::BoxCandidate> rotated_nms(std::vector<kernels::BoxCandidate> candidates,
                                               const ImageOutputs& outputs, int classes, const NmsOptions& options) {
  std::vector<EarlierBoxes> earlier_by_class(classes, EarlierBoxes(options.iou));
  return best_candidates(std::move(candidates), options, [&](const kernels::BoxCandidate& candidate, int group) {
    return earlier_by_class[group].add(rotated_box_of(candidate, outputs));
  });
}

}  // namespace yolamp::tasks
