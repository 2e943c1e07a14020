#include <gtest/gtest.h>
#include <cmath>
#include <numbers>

#include "common/random.h"
#include "data/images/sheet.h"
#include "data/rotated_box.h"
#include "trainer/tasks/convex_polygon.h"
#include "trainer/tasks/rotated_nms.h"
#include "trainer/tasks/task.h"

namespace yolamp::testing {
namespace {

constexpr float kEighthTurn = std::numbers::pi_v<float> / 4;

double oriented_overlap(const RotatedBox& found, const RotatedBox& label, bool crowd = false) {
  const std::array<Point, 4> corners = label.corners();
  const data::LabelledImage image{.annotations = {{.crowd = crowd}},
                                  .geometry = {{.polygons = {{corners.begin(), corners.end()}}}}};
  double result = -1;
  tasks::obb_task().boxes.truth_of(image, {}).similarities({.rotated = found}, {&result, 1});
  return result;
}

TEST(OrientedBoxes, OverlapIsThatOfTheRectangles) {
  const RotatedBox square{{5000, 3000}, 20, 20};
  // Two squares that are an eighth of a turn apart share a regular octagon.
  EXPECT_NEAR(oriented_overlap({square.centre, 20, 20, kEighthTurn}, square), std::sqrt(0.5), 1e-6);
  EXPECT_NEAR(oriented_overlap({square.centre, 10, 40, 2 * kEighthTurn}, {square.centre, 40, 10}), 1, 1e-6);
  EXPECT_NEAR(oriented_overlap({square.centre, 10, 10, 1}, square), 0.25, 1e-6);
  EXPECT_NEAR(oriented_overlap({square.centre, 10, 10, 1}, square, true), 1, 1e-6);
  EXPECT_EQ(oriented_overlap({{5020, 3000}, 20, 20}, square), 0);
  EXPECT_EQ(oriented_overlap({square.centre, 0, 0}, square), 0);
}

// ProbIoU from the covariance matrices in the image's axes, as its paper gives it.
double reference_prob_iou(const RotatedBox& one, const RotatedBox& other) {
  const auto covariance = [](const RotatedBox& box) {
    const double along = box.width * box.width / 12;
    const double across = box.height * box.height / 12;
    const double cos = std::cos(box.angle);
    const double sin = std::sin(box.angle);
    return std::array{along * cos * cos + across * sin * sin, along * sin * sin + across * cos * cos,
                      (along - across) * cos * sin};
  };
  const auto [a1, b1, c1] = covariance(one);
  const auto [a2, b2, c2] = covariance(other);
  const double dx = one.centre.x - other.centre.x;
  const double dy = one.centre.y - other.centre.y;
  const double determinant = (a1 + a2) * (b1 + b2) - (c1 + c2) * (c1 + c2);
  const double distance = ((a1 + a2) * dy * dy + (b1 + b2) * dx * dx - 2 * (c1 + c2) * dx * dy) / determinant / 4 +
                          std::log(determinant / 4 / std::sqrt((a1 * b1 - c1 * c1) * (a2 * b2 - c2 * c2))) / 2;
  return 1 - std::sqrt(1 - std::exp(-distance));
}

TEST(OrientedBoxes, NmsKeepsWhatNoMoreConfidentCandidateOverlaps) {
  Random random{1};
  const auto any = [&](double low, double high) { return static_cast<float>(random.uniform(low, high)); };
  tasks::ImageOutputs outputs{.extra_width = 1};
  for (int row = 0; row < 400; ++row) {
    outputs.candidates.push_back(
        {1 - static_cast<float>(row) / 500, row, row % 2, {any(0, 150), any(0, 150), any(20, 60), any(5, 30)}});
    outputs.extras.push_back(any(-1, 2));
  }
  for (const auto& [limit, agnostic] : {std::pair{0.1F, false}, {0.45F, true}, {0.7F, false}}) {
    std::vector<int> expected;
    for (const kernels::BoxCandidate& one : outputs.candidates) {
      bool suppressed = false;
      for (const kernels::BoxCandidate& earlier : std::span(outputs.candidates).first(one.row)) {
        suppressed |= (agnostic || earlier.class_id == one.class_id) &&
                      reference_prob_iou(rotated_box_of(earlier, outputs), rotated_box_of(one, outputs)) > limit;
      }
      if (!suppressed) expected.push_back(one.row);
    }
    std::vector<int> kept;
    for (const kernels::BoxCandidate& one :
         rotated_nms(outputs.candidates, outputs, 2, {.iou = limit, .max_detections = 400, .agnostic = agnostic}))
      kept.push_back(one.row);
    EXPECT_EQ(kept, expected);
    EXPECT_LT(kept.size(), 390U);
  }
}

// Each tile reports the part of each object that it shows, as training labels it.
std::vector<Detection> merged_rectangles(std::span<const RotatedBox> objects, bool whole_sees, Random& random) {
  std::vector<tasks::WindowDetections> windows;
  for (const data::Window& window :
       data::Sheet({1000, 700}, {.height = 128, .width = 128, .tiling = {256, 0.2}}).cover()) {
    windows.push_back({window.place_in_centre({128, 128}).placement});
    for (const RotatedBox& object : objects) {
      const tasks::ConvexPolygon part = tasks::ConvexPolygon(object).clipped_to(window.region);
      if (part.area() < 64 || (!window.is_tile && !whole_sees)) continue;
      std::vector<Point> points;
      for (const auto& [x, y] : part.vertices())
        points.push_back({static_cast<float>(x + random.uniform(-0.3, 0.3)), static_cast<float>(y)});
      windows.back().detections.push_back(
          {part.bounds(), 0, static_cast<float>(random.uniform(0.5, 1)), data::rectangle_along(object.angle, points)});
    }
  }
  return tasks::obb_task().merge(windows, {});
}

TEST(OrientedBoxes, TilesFindAnObjectOfAnySizeAndAngleOnce) {
  Random random{2};
  const auto any = [&](double low, double high) { return static_cast<float>(random.uniform(low, high)); };
  for (int trial = 0; trial < 500; ++trial) {
    const float length = 30 * std::pow(16.F, any(0, 1));
    const RotatedBox object{{any(260, 740), any(260, 440)}, length, std::max(15.F, length * any(0.1, 0.3)), any(0, 4)};
    const std::vector<Detection> found = merged_rectangles({&object, 1}, trial % 2 == 0, random);
    ASSERT_EQ(found.size(), 1) << trial;
    EXPECT_GT(oriented_overlap(*found[0].rotated, object), 0.8) << trial;
  }
}

TEST(OrientedBoxes, TilesKeepDiagonalNeighboursApartThoughTheirUprightBoxesOverlap) {
  std::vector<RotatedBox> ships;
  for (int x = 60; x < 940; x += 19) {
    for (const float y : {100.F, 205.F, 440.F}) ships.push_back({{static_cast<float>(x), y}, 100, 12, kEighthTurn});
  }
  Random random{3};
  const std::vector<Detection> found = merged_rectangles(ships, true, random);
  EXPECT_EQ(found.size(), ships.size());
  for (const RotatedBox& ship : ships) {
    const auto fits = [&](const Detection& one) { return oriented_overlap(*one.rotated, ship) > 0.8; };
    EXPECT_EQ(std::ranges::count_if(found, fits), 1);
  }
}

TEST(OrientedBoxes, ACropIsTurnedUpright) {
  data::Image image({6, 8}, 1);
  for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = static_cast<uint8_t>(i);
  const data::Image part = tasks::obb_task().crop(image, {.rotated = RotatedBox{{3, 3.5}, 3, 2, 2 * kEighthTurn}});
  EXPECT_EQ(part.size, (data::Size{3, 2}));
  EXPECT_EQ(part.pixels, (std::vector<uint8_t>{15, 21, 27, 14, 20, 26}));
}

}  // namespace
}  // namespace yolamp::testing
