#include "trainer/tasks/nms.h"

#include <algorithm>
#include <array>

#include "common/error.h"

namespace yolamp::tasks {
namespace {

// The boxes that suppress others, laid out in blocks so that the compiler can vectorise the test.
class KeptBoxes {
 public:
  void add(const Box& box) {
    if (count_ % kLanes == 0) blocks_.emplace_back();
    Block& block = blocks_.back();
    const size_t lane = count_++ % kLanes;
    block.x1[lane] = box.x1;
    block.y1[lane] = box.y1;
    block.x2[lane] = box.x2;
    block.y2[lane] = box.y2;
    block.area[lane] = box.area();
  }

  // Whether iou() with any of them exceeds `limit`, which is not negative. Calling iou() here is several times slower:
  // its branch for disjoint boxes stops vectorisation. Those give 0 or NaN here, and neither exceeds the limit.
  bool overlap(Box box, float limit) const {
    const float area = box.area();
    return std::ranges::any_of(blocks_, [&](const Block& block) {
      int found = 0;
      for (size_t i = 0; i < kLanes; ++i) {
        const float shared = intersection(box, {block.x1[i], block.y1[i], block.x2[i], block.y2[i]});
        found |= -static_cast<int>(shared / (area + block.area[i] - shared) > limit);
      }
      return found != 0;
    });
  }

 private:
  static constexpr size_t kLanes = 16;

  // An unused lane is an empty box, which overlaps nothing.
  struct Block {
    std::array<float, kLanes> x1{}, y1{}, x2{}, y2{}, area{};
  };

  std::vector<Block> blocks_;
  size_t count_ = 0;
};

}  // namespace

kernels::CandidateRule candidate_rule(const NmsOptions& options, int classes, const uint8_t* wanted) {
  require(options.wanted.empty() || std::ssize(options.wanted) == classes, "each class is wanted or not");
  return {classes, options.confidence, options.multi_label && !options.agnostic,
          options.wanted.empty() ? nullptr : wanted};
}

std::vector<kernels::BoxCandidate> non_max_suppression(std::vector<kernels::BoxCandidate> candidates, int classes,
                                                       const NmsOptions& options) {
  std::vector<KeptBoxes> kept_by_class(classes);
  return best_candidates(std::move(candidates), options, [&](const kernels::BoxCandidate& candidate, int group) {
    const Box box = box_of(candidate);
    if (kept_by_class[group].overlap(box, options.iou)) return true;
    kept_by_class[group].add(box);
    return false;
  });
}

}  // namespace yolamp::tasks
