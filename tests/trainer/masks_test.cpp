#include <gtest/gtest.h>
#include <cmath>

#include "common/random.h"
#include "trainer/evaluation/details.h"
#include "trainer/tasks/mask_polygons.h"
#include "trainer/tasks/mask_runs.h"
#include "trainer/tasks/task.h"

namespace yolamp::testing {
namespace {

// One column after another.
std::string pixels_of(const RunLengthMask& mask) {
  std::string pixels;
  for (size_t i = 0; i < mask.runs.size(); ++i) pixels.append(mask.runs[i], i % 2 == 0 ? '.' : '#');
  return pixels;
}

RunLengthMask mask_with(data::Size size, std::string_view pixels) {
  tasks::MaskBuilder builder(size);
  for (int64_t i = 0; i < std::ssize(pixels); ++i) builder.add({i, i + (pixels[i] == '#' ? 1 : 0)});
  return std::move(builder).finish();
}

// The logit at a pixel's centre, interpolated in both directions as a whole bitmap would be.
double logit_at(int x, int y, const tasks::ImageOutputs& outputs, const data::Placement& placed) {
  const Shape& shape = outputs.prototype_shape;
  const double u = std::clamp(((x + 0.5) * placed.scale_x + placed.offset_x) / 4 - 0.5, 0., shape.w - 1.);
  const double v = std::clamp(((y + 0.5) * placed.scale_y + placed.offset_y) / 4 - 0.5, 0., shape.h - 1.);
  double sum = 0;
  for (int cell = 0; cell < shape.h * shape.w; ++cell) {
    const auto [row, column] = std::div(cell, shape.w);
    const double weight = std::max(0., 1 - std::abs(column - u)) * std::max(0., 1 - std::abs(row - v));
    for (int i = 0; weight > 0 && i < outputs.extra_width; ++i)
      sum += weight * outputs.extras[i] * outputs.prototypes[cell * shape.c + i];
  }
  return sum;
}

TEST(Masks, AreThePixelsOfTheBoxWhoseInterpolatedLogitIsPositive) {
  Random random{1};
  const auto any = [&](double low, double high) { return static_cast<float>(random.uniform(low, high)); };
  for (int trial = 0; trial < 60; ++trial) {
    const float scale = std::array{0.3F, 1.F, 2.7F, 9.F}[trial % 4];
    const float padding = trial % 3 == 0 ? 0 : 5;
    const tasks::PlacedImage image{{.scale_x = scale, .scale_y = scale, .offset_y = padding},
                                   {static_cast<int>(40 / scale), static_cast<int>((32 - 2 * padding) / scale)}};
    tasks::ImageOutputs outputs{.candidates = {{0.9F, 0, 0, {any(0, 40), any(0, 32), any(0, 70), any(0, 70)}}},
                                .extra_width = 11,
                                .prototype_shape = {1, 8, 10, 16},
                                .mask_stride = 4};
    for (int i = 0; i < outputs.extra_width; ++i) outputs.extras.push_back(any(-1, 1));
    for (int i = 0; i < outputs.prototype_shape.elements(); ++i) outputs.prototypes.push_back(any(-1, 1));
    const Detection found = tasks::segment_task().post_process(outputs, 1, {}, image).at(0);
    std::string expected;
    for (int x = 0; x < image.size.width; ++x) {
      for (int y = 0; y < image.size.height; ++y) {
        const bool in_box = x >= found.box.x1 && x < found.box.x2 && y >= found.box.y1 && y < found.box.y2;
        expected += in_box && logit_at(x, y, outputs, image.placement) > 0 ? '#' : '.';
      }
    }
    ASSERT_EQ(pixels_of(found.mask), expected) << trial;
  }
}

TEST(Masks, OnlyValidationKeepsAnEmptyOne) {
  const tasks::ImageOutputs outputs{{{0.9F, 0, 0, {2, 2, 4, 4}}}, 1, {-1}, {1, 1, 1, 8}, std::vector<float>(8, 1), 4};
  const tasks::Task& task = tasks::segment_task();
  const Detection empty = task.post_process(outputs, 1, {}, {{}, {4, 4}}).at(0);
  EXPECT_EQ(empty.mask.runs, std::vector<uint32_t>{16});
  EXPECT_EQ(task.label_fields(empty, {4, 4}, false), "");
  EXPECT_TRUE(task.post_process(outputs, 1, {.keep_empty_masks = false}, {{}, {4, 4}}).empty());
}

TEST(Masks, APolygonHasEveryPartAndNoHoles) {
  const RunLengthMask mask = mask_with({7, 7},
                                       "#####.#"
                                       "#...#.."
                                       "#.#.#.."
                                       "#...#.#"
                                       "#####.#"
                                       "......."
                                       ".##..#.");
  const std::vector<Point> polygon = tasks::polygon_of(mask);
  EXPECT_EQ(pixels_of(tasks::mask_of({&polygon, 1}, {7, 7})),
            "#####.#"
            "#####.."
            "#####.."
            "#####.#"
            "#####.#"
            "......."
            ".##..#.");
}

TEST(Masks, OverlappingPolygonsAreUnitedAndClipped) {
  const std::vector<std::vector<Point>> polygons{{{-1e9F, -5}, {2, -5}, {2, 2}, {-1e9F, 2}},
                                                 {{1, 1}, {9, 1}, {9, 1e30F}, {1, 1e30F}}};
  EXPECT_EQ(pixels_of(tasks::mask_of(polygons, {3, 3})), "##.###.##");
}

TEST(Masks, TheExamplesInACheckpointStaySmall) {
  tasks::MaskBuilder stripes({4000, 2000});
  for (int x = 1000; x < 3000; ++x) {
    for (int y = 0; y < 2000; y += 400) stripes.add(x, y + 100, y + 300);
  }
  const std::vector<Detection> detections(300, {.mask = std::move(stripes).finish()});
  evaluation::ValidationDetails details;
  evaluation::keep_if_example(0, detections, 1, details);
  ASSERT_EQ(details.examples.size(), 100U);
  const RunLengthMask& first = details.examples.front().detection.mask;
  EXPECT_EQ((data::Size{first.width, first.height}), (data::Size{200, 100}));
  EXPECT_EQ(tasks::pixels_in(tasks::object_runs(first)), 200 * 100 / 4);
  size_t runs = 0;
  for (const evaluation::ExampleDetection& example : details.examples) runs += example.detection.mask.runs.size();
  EXPECT_LE(runs, 5000U);
}

}  // namespace
}  // namespace yolamp::testing
