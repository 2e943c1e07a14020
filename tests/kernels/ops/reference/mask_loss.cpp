#include "tests/kernels/ops/reference/mask_loss.h"

#include <algorithm>

namespace yolamp::testing {
namespace {

Expected binary_cross_entropy(Expected logit, bool truth) {
  const double x = truth ? -logit.value : logit.value;
  const double value = std::max(x, 0.) + std::log1p(std::exp(-std::abs(x)));
  return {value, logit.error + 8 * kUlp * (value + std::abs(x))};
}

// The kernels take a few roundings to combine their factors.
Expected combined_factor(double value) { return {value, 8 * kUlp * std::abs(value)}; }

Expectation totals_of(const std::vector<Sum>& sums) {
  Expectation totals(sums.size());
  std::ranges::transform(sums, totals.begin(), &Sum::total);
  return totals;
}

bool box_holds(const CentreBox& box, int x, int y, const Shape& masks) {
  const auto holds = [](double centre, double side, int place, int size) {
    return place >= (centre - side / 2) * size && place < (centre + side / 2) * size;
  };
  return holds(box.x, box.w, x, masks.w) && holds(box.y, box.h, y, masks.h);
}

}  // namespace

int MaskProblem::match_count() const {
  int64_t count = 0;
  for (const MaskLevel& level : levels) count += std::ssize(level.matches) - std::ranges::count(level.matches, -1);
  return static_cast<int>(count);
}

ExpectedMaskLoss reference_mask_loss(const MaskProblem& problem) {
  const Shape& masks = problem.mask_shape;
  const int area = masks.h * masks.w;
  const double each = double{problem.gain} / std::max(problem.match_count(), 1);
  const double scale = double{problem.weight} * problem.loss_scale * masks.n;
  ExpectedMaskLoss expected;
  Sum term;
  std::vector<Sum> by_prototype(problem.prototypes.size());
  for (const MaskLevel& level : problem.levels) {
    std::vector<Sum> by_coefficient(level.coefficients.size());
    for (int64_t cell = 0; cell < level.shape.pixels(); ++cell) {
      const int target = level.matches[cell];
      const int64_t image = cell / level.shape.h / level.shape.w;
      for (int place = 0; place < area && target >= 0; ++place) {
        const CentreBox& box = problem.targets[image][target].box;
        if (!box_holds(box, place % masks.w, place / masks.w, masks)) continue;
        const int64_t pixel = image * area + place;
        const float* coefficients = &level.coefficients[cell * masks.c];
        const float* prototypes = &problem.prototypes[pixel * masks.c];
        Sum logit;
        for (int c = 0; c < masks.c; ++c) logit.add(double{coefficients[c]} * prototypes[c]);
        const bool truth = problem.owners[pixel] == target + 1;
        const double weight = each / area / box.w / box.h;
        term.add(binary_cross_entropy(logit.total(), truth) * combined_factor(weight));
        const Expected slope = (logistic(logit.total()) - (truth ? 1 : 0)) * combined_factor(weight * scale);
        for (int c = 0; c < masks.c; ++c) {
          by_coefficient[cell * masks.c + c].add(slope * prototypes[c]);
          by_prototype[pixel * masks.c + c].add(slope * coefficients[c]);
        }
      }
    }
    expected.gradients.push_back(totals_of(by_coefficient));
  }
  expected.gradients.push_back(totals_of(by_prototype));
  expected.term = term.total();
  return expected;
}

ExpectedMaskLoss reference_semantic_loss(const MaskProblem& problem) {
  const Shape& map = problem.map_shape;
  const Shape& masks = problem.mask_shape;
  const int area = map.h * map.w;
  const double of_dice = problem.match_count() > 0 ? 0.5 * problem.gain / map.n / problem.classes : 0;
  const Expected scale = combined_factor(of_dice * problem.weight * problem.loss_scale * map.n);
  Sum term;
  Expectation gradient(problem.semantic_logits.size());
  for (int64_t image = 0; image < map.n; ++image) {
    for (int c = 0; c < problem.classes; ++c) {
      const auto index = [&](int place) { return (image * area + place) * map.c + c; };
      const auto truth = [&](int place) {
        const int y = place / map.w * masks.h / map.h;
        const int x = place % map.w * masks.w / map.w;
        const MaskOwner owner = problem.owners[(image * masks.h + y) * masks.w + x];
        return owner > 0 && problem.targets[image][owner - 1].class_id == c ? 1. : 0.;
      };
      Sum shared;
      Sum total;
      for (int place = 0; place < area; ++place) {
        const Expected logit = problem.semantic_logits[index(place)];
        term.add(binary_cross_entropy(logit, truth(place) > 0) * combined_factor(of_dice / area));
        shared.add(logistic(logit) * truth(place));
        total.add(logistic(logit) + truth(place));
      }
      const Expected above = 2 * shared.total() + 1;
      const Expected below = total.total() + 1;
      term.add((1 - above / below) * combined_factor(of_dice));
      for (int place = 0; place < area; ++place) {
        const Expected p = logistic(problem.semantic_logits[index(place)]);
        const Expected by_p = (above - 2 * truth(place) * below) / (below * below);
        gradient[index(place)] = scale * ((p - truth(place)) / area + by_p * p * (1 - p));
      }
    }
  }
  return {term.total(), {gradient}};
}

}  // namespace yolamp::testing
