#include "kernels/math/rotated_overlap.h"

#include <gtest/gtest.h>
#include <array>

#include "common/random.h"

namespace yolamp::testing {
namespace {

using kernels::CentreBox;
using Oriented = std::array<double, 5>;  // centre, size and angle

constexpr double kLeastVariance = 0.01;

// The density of the Gaussian that has the box's moments.
double density(const Oriented& box, double x, double y) {
  const auto [centre_x, centre_y, w, h, angle] = box;
  const double along = (x - centre_x) * std::cos(angle) + (y - centre_y) * std::sin(angle);
  const double across = (y - centre_y) * std::cos(angle) - (x - centre_x) * std::sin(angle);
  const double a = w * w / 12 + kLeastVariance;
  const double b = h * h / 12 + kLeastVariance;
  return std::exp(-(along * along / a + across * across / b) / 2) / (2 * std::numbers::pi * std::sqrt(a * b));
}

// ProbIoU by its definition, as an integral. The first box's centre is in its own axes.
double integrated_overlap(Oriented box, const Oriented& target) {
  const auto [x, y, w, h, angle] = box;
  box = {x * std::cos(angle) - y * std::sin(angle), x * std::sin(angle) + y * std::cos(angle), w, h, angle};
  constexpr double kStep = 0.125;
  double shared = 0;
  for (int row = -96; row <= 96; ++row) {
    for (int column = -96; column <= 96; ++column)
      shared += std::sqrt(density(box, column * kStep, row * kStep) * density(target, column * kStep, row * kStep));
  }
  return 1 - std::sqrt(1 - shared * kStep * kStep);
}

CentreBox box_of(const Oriented& box) {
  return {static_cast<float>(box[0]), static_cast<float>(box[1]), static_cast<float>(box[2]),
          static_cast<float>(box[3])};
}

TEST(ProbabilisticIou, HasTheValueAndTheDerivativesOfItsDefinition) {
  Random random{hash_name("oriented boxes")};
  const auto draw = [&] {
    return Oriented{random.uniform(-1, 1), random.uniform(-1, 1), random.uniform(0.7, 5), random.uniform(0.7, 5),
                    random.uniform(-4, 4)};
  };
  for (int pair = 0; pair < 8; ++pair) {
    const Oriented box = draw();
    const Oriented target = draw();
    const auto [overlap, by_angle] = kernels::probabilistic_iou(box_of(box), static_cast<float>(box[4]), box_of(target),
                                                                static_cast<float>(target[4]), kLeastVariance);
    EXPECT_NEAR(overlap.value, integrated_overlap(box, target), 1e-5);
    const std::array gradient{overlap.gradient.x, overlap.gradient.y, overlap.gradient.w, overlap.gradient.h, by_angle};
    for (size_t i = 0; i < box.size(); ++i) {
      constexpr double kNudge = 1e-4;
      Oriented above = box;
      Oriented below = box;
      above[i] += kNudge;
      below[i] -= kNudge;
      EXPECT_NEAR(gradient[i], (integrated_overlap(above, target) - integrated_overlap(below, target)) / (2 * kNudge),
                  1e-5)
          << "value " << i << " of pair " << pair;
    }
  }
}

TEST(ProbabilisticIou, StaysAccurateForLongThinBoxesAtAnyAngle) {
  for (const float angle : {0.F, 0.7854F, 2.1F}) {
    const CentreBox ship{0, 0, 2000, 3};
    // Moving across by one standard deviation gives a Bhattacharyya distance of 1/8.
    const CentreBox moved{0, 3 / std::sqrt(12.F), 2000, 3};
    EXPECT_NEAR(kernels::probabilistic_iou(moved, angle, ship, angle, 0).overlap.value,
                1 - std::sqrt(1 - std::exp(-0.125)), 1e-5);
  }
}

}  // namespace
}  // namespace yolamp::testing
