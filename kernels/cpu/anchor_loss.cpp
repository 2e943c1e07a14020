// The loss of the anchor-based head. Matches are few, so it lists them and then sweeps the cells once.
#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/storage.h"
#include "kernels/peers.h"

namespace yolamp::kernels::cpu {
namespace {

using Sums = std::array<double, kDetectionTerms>;

struct Match {
  int64_t slot;  // pixel * anchors per level + anchor
  int class_id;
  CentreBox box;  // in cells
};

std::vector<Match> find_matches(const op::AnchorLoss& op, const op::AnchorLevel& level) {
  const Shape shape = level.logits.shape;
  const int anchors = op.head.anchors_per_level;
  std::vector<Match> matches;
  for (int64_t image = 0; image < shape.n; ++image) {
    for (int row = op.targets.offsets[image]; row < op.targets.offsets[image + 1]; ++row) {
      const Target& target = op.targets.rows[row];
      const CentreBox box = in_cells(target.box, shape.w, shape.h);
      const Claims claims = claimed_cells(box, shape.w, shape.h);
      for (int anchor = 0; anchor < anchors; ++anchor) {
        if (!anchor_fits(box, level.anchors[anchor], op.settings.anchor_ratio)) continue;
        for (int i = 0; i < claims.count; ++i) {
          const int64_t pixel = (image * shape.h + claims.y[i]) * shape.w + claims.x[i];
          matches.push_back({pixel * anchors + anchor, target.class_id, box});
        }
      }
    }
  }
  std::ranges::stable_sort(matches, {}, &Match::slot);
  return matches;
}

template <class T>
class LevelLoss {
 public:
  // `batch_matches` counts the matches of all ranks.
  LevelLoss(const op::AnchorLoss& op, const op::AnchorLevel& level, const std::vector<Match>& matches,
            double batch_matches)
      : op_(op),
        level_(level),
        shape_(level.logits.shape),
        anchors_(op.head.anchors_per_level),
        width_(kFirstClass + op.head.classes),
        matches_(matches),
        weights_(level_weights(op.settings, level.balance, op.head.classes, static_cast<float>(batch_matches),
                               static_cast<float>(batch_pixels(op.peers, shape_) * anchors_))),
        gradient_scale_(level.grad_logits ? static_cast<float>(batch_images(op.peers, shape_.n)) * *op.loss_scale : 0) {
  }

  Sums over_pixels(int64_t begin, int64_t end) const {
    Sums sums{};
    std::vector<float> gradient(width_);
    auto match = std::ranges::lower_bound(matches_, begin * anchors_, {}, &Match::slot);
    const Pixels<T> grad_logits(level_.grad_logits);
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      if (grad_logits) std::fill_n(grad_logits[pixel], shape_.c, T{});
      for (int64_t anchor = 0; anchor < anchors_; ++anchor) {
        const T* logits = Pixels<T>(level_.logits)[pixel] + anchor * width_;
        const auto first_match = match;
        float best_overlap = 0;
        for (; match != matches_.end() && match->slot == pixel * anchors_ + anchor; ++match) {
          if (match == first_match) std::ranges::fill(gradient, 0.F);
          best_overlap = std::max(best_overlap, add_match(*match, logits, gradient.data(), sums));
        }
        const ValueAndSlope objectness = objectness_loss(op_.settings, read(logits + kObjectness), best_overlap);
        sums[1] += weights_.objectness * objectness.value;
        if (!grad_logits) continue;
        T* out = grad_logits[pixel] + anchor * width_;
        for (int i = 0; i < width_ && match != first_match; ++i) write(gradient[i] * gradient_scale_, out + i);
        write(objectness.slope * weights_.objectness * gradient_scale_, out + kObjectness);
      }
    }
    return sums;
  }

 private:
  // Adds the box and class terms, and returns the CIoU.
  float add_match(const Match& match, const T* logits, float* gradient, Sums& sums) const {
    const int64_t pixel = match.slot / anchors_;
    const Overlap overlap = match_overlap(
        {read(logits), read(logits + 1), read(logits + 2), read(logits + 3)}, level_.anchors[match.slot % anchors_],
        match.box, static_cast<int>(pixel % shape_.w), static_cast<int>(pixel / shape_.w % shape_.h));
    sums[0] += weights_.box * (1 - overlap.value);
    gradient[0] -= weights_.box * overlap.gradient.x;
    gradient[1] -= weights_.box * overlap.gradient.y;
    gradient[2] -= weights_.box * overlap.gradient.w;
    gradient[3] -= weights_.box * overlap.gradient.h;
    for (int id = 0; id < op_.head.classes && op_.head.classes > 1; ++id) {
      const ValueAndSlope loss = class_loss(op_.settings, read(logits + kFirstClass + id), id == match.class_id);
      sums[2] += weights_.classes * loss.value;
      gradient[kFirstClass + id] += weights_.classes * loss.slope;
    }
    return overlap.value;
  }

  const op::AnchorLoss& op_;
  const op::AnchorLevel& level_;
  Shape shape_;
  int anchors_;
  int width_;
  const std::vector<Match>& matches_;
  LevelWeights weights_;
  float gradient_scale_;
};

}  // namespace

template <>
void run(const op::AnchorLoss& op) {
  constexpr int64_t kGrain = 256;
  std::vector<std::vector<Match>> matches;
  std::vector<double> counts;
  for (const op::AnchorLevel& level : op.head.levels) {
    matches.push_back(find_matches(op, level));
    counts.push_back(static_cast<double>(matches.back().size()));
  }
  sum_over(op.peers, counts.data(), std::ssize(counts));

  std::fill_n(op.terms, kDetectionTerms, 0);
  for (size_t index = 0; index < matches.size(); ++index) {
    const op::AnchorLevel& level = op.head.levels[index];
    const int64_t pixels = level.logits.shape.pixels();
    std::vector<Sums> partial(ceil_div(pixels, kGrain));
    with_storage(level.logits.dtype, [&]<class T>(T) {
      const LevelLoss<T> loss(op, level, matches[index], counts[index]);
      parallel_for(pixels, kGrain,
                   [&](int64_t begin, int64_t end) { partial[begin / kGrain] = loss.over_pixels(begin, end); });
    });
    for (const Sums& sums : partial) {
      for (int i = 0; i < kDetectionTerms; ++i) op.terms[i] += sums[i];
    }
  }
}

}  // namespace yolamp::kernels::cpu
