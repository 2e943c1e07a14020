#include <numbers>
#include <opencv2/imgproc.hpp>
#include <set>

#include "data/loader.h"
#include "data/sampling/sample.h"
#include "tests/data/fixtures.h"

namespace yolamp::testing {
namespace {

using namespace data;

constexpr float kHalfTurn = std::numbers::pi_v<float>;
constexpr TaskSpec kOriented{TaskKind::obb};
constexpr TaskSpec kMasks{.kind = TaskKind::segment, .mask_stride = 4};
constexpr TaskSpec kPose{TaskKind::pose, {3, 3}};

// A nose, then a left and a right hand.
KeypointSchema figure_schema() { return {kPose.keypoints, {0, 2, 1}, {0.1F, 0.2F, 0.3F}}; }

Batch first_batch(const Split& split, const LoaderOptions& options, const Epoch& epoch = {}) {
  Loader loader(split, options);
  loader.start(epoch);
  return *loader.next();
}

// The indices of the pixels that lie in a turned rectangle, or up to one pixel outside it.
std::vector<size_t> pixels_within(cv::Point2f centre, cv::Point2f half, float angle,
                                  const std::vector<cv::Point>& pixels) {
  const cv::Point2f along{std::cos(angle), std::sin(angle)};
  std::vector<size_t> inside;
  for (size_t i = 0; i < pixels.size(); ++i) {
    const cv::Point2f offset = cv::Point2f(pixels[i]) + cv::Point2f(0.5F, 0.5F) - centre;
    if (std::abs(along.dot(offset)) <= half.x + 1 && std::abs(along.cross(offset)) <= half.y + 1) inside.push_back(i);
  }
  return inside;
}

// Slanted bars on the padding's grey. A bar's class is its colour, and spots on it are its keypoints: white
// for the nose, and black for the hands.
class TaskTargets : public ::testing::Test {
 protected:
  // One slot of a batch.
  struct Shown {
    cv::Mat pixels;  // RGB
    std::span<const kernels::Target> targets;
    std::span<const kernels::TargetKeypoint> keypoints;
    std::span<const kernels::MaskOwner> mask_owners;
  };

  static cv::Scalar colour_of(int class_id) {
    cv::Scalar colour;
    colour[class_id] = 255;
    return colour;
  }

  static cv::Mat pixels_near(const cv::Mat& pixels, const cv::Scalar& colour, int levels = 50) {
    cv::Mat found;
    cv::inRange(pixels, colour - cv::Scalar::all(levels), colour + cv::Scalar::all(levels), found);
    return found;
  }

  void draw_images(bool with_spots) {
    Random random{2};
    for (const cv::Size size : {cv::Size{256, 192}, {180, 240}, {300, 200}, {200, 200}}) {
      cv::Mat pixels(size, CV_8UC3, cv::Scalar::all(114));
      LabelledImage& image = split.emplace_back(LabelledImage{.width = size.width, .height = size.height});
      for (const cv::Point2f centre : {cv::Point{50, 52}, {size.width - 70, size.height - 50}}) {
        const cv::RotatedRect bar(centre, {84, 44}, static_cast<float>(random.below(360)));
        std::array<cv::Point2f, 4> corners;
        bar.points(corners.data());
        const int class_id = random.below(3);
        std::vector<cv::Point> rounded(corners.begin(), corners.end());
        cv::fillConvexPoly(pixels, rounded, colour_of(class_id));
        const cv::Rect2f box = bar.boundingRect2f();
        image.annotations.push_back({{box.x, box.y, box.br().x + 1, box.br().y + 1}, class_id});
        Geometry& geometry = image.geometry.emplace_back(Geometry{.polygons = {{}}, .rotated = true});
        for (const cv::Point2f corner : corners) geometry.polygons[0].push_back({corner.x + 0.5F, corner.y + 0.5F});
        for (int i = 0; with_spots && i < 3; ++i) {
          const cv::Point2f spot = cv::Point(centre + (corners[i] - centre) * 0.6F);
          cv::circle(pixels, spot, 7, cv::Scalar::all(i == 0 ? 255 : 0), cv::FILLED);
          geometry.keypoints.push_back({{spot.x + 0.5F, spot.y + 0.5F}, 1 + i % 2});
        }
      }
      cv::cvtColor(pixels, pixels, cv::COLOR_RGB2BGR);
      image.path = folder.write(std::to_string(split.size()) + ".png", encode(pixels, ".png"));
    }
  }

  // Mixup is left out, since it changes the colours.
  static std::vector<LoaderOptions> ways_to_load() {
    constexpr Augmentation kWarped{.mosaic = 0.6,
                                   .fliplr = 0.5,
                                   .flipud = 0.5,
                                   .degrees = 60,
                                   .translate = 0.3,
                                   .scale = 0.2,
                                   .shear = 5,
                                   .perspective = 0.001};
    std::vector<LoaderOptions> ways(7, {.input = {128, 192}, .training = true, .augmentation = kWarped});
    ways[0].training = false;
    ways[1].multi_scale = 0.3;
    ways[2].rect = true;
    ways[3].input = {.height = 96, .width = 128, .tiling = {.size = 130}};
    ways[4].augmentation.cutmix = ways[5].augmentation.copy_paste = ways[6].augmentation.copy_paste = 1;
    ways[6].augmentation.copy_paste_mode = CopyPasteMode::mixup;
    return ways;
  }

  template <class Check>
  void for_each_sample(const TaskSpec& task, LoaderOptions options, Check check) const {
    options.task = task;
    options.keypoints = figure_schema();
    for (options.seed = 0; options.seed < 6; ++options.seed) {
      Batch batch = first_batch(split, options);
      const size_t points = task.keypoints.count;
      const size_t cells = task.kind == TaskKind::segment ? batch.shape.h * batch.shape.w / 16 : 0;
      ASSERT_EQ(batch.keypoints.size(), points * batch.targets.size());
      ASSERT_EQ(batch.mask_owners.size(), cells * batch.shape.n);
      for (int slot = 0; slot < batch.shape.n; ++slot) {
        const size_t first = batch.target_offsets[slot];
        const size_t count = batch.target_offsets[slot + 1] - first;
        uint8_t* pixels = &batch.pixels[batch.pixels.size() / batch.shape.n * slot];
        check(Shown{cv::Mat(batch.shape.h, batch.shape.w, CV_8UC3, pixels),
                    std::span(batch.targets).subspan(first, count),
                    std::span(batch.keypoints).subspan(first * points, count * points),
                    std::span(batch.mask_owners).subspan(slot * cells, cells)});
      }
    }
  }

  TemporaryFolder folder;
  Split split;
};

TEST_F(TaskTargets, OrientedBoxesFitTheRenderedBars) {
  draw_images(false);
  for (int way = 0; const LoaderOptions& options : ways_to_load()) {
    SCOPED_TRACE(way++);
    std::vector<double> filled;
    double coloured = 0;
    double unlabelled = 0;
    for_each_sample(kOriented, options, [&](const Shown& shown) {
      const auto width = static_cast<float>(shown.pixels.cols);
      const auto height = static_cast<float>(shown.pixels.rows);
      for (int class_id = 0; class_id < 3; ++class_id) {
        std::vector<cv::Point> pixels;
        cv::findNonZero(pixels_near(shown.pixels, colour_of(class_id), 70), pixels);
        std::set<size_t> labelled;
        for (const auto& [id, box, angle] : shown.targets) {
          if (id != class_id) continue;
          const cv::Point2f half{box.w * width / 2, box.h * height / 2};
          EXPECT_TRUE(half.x > half.y - 1e-3 && angle >= -kHalfTurn / 4 && angle < 3 * kHalfTurn / 4);
          const std::vector<size_t> inside = pixels_within({box.x * width, box.y * height}, half, angle, pixels);
          labelled.insert(inside.begin(), inside.end());
          if (half.y > 8) filled.push_back(static_cast<double>(inside.size()) / (4 * half.x * half.y));
        }
        coloured += static_cast<double>(pixels.size());
        unlabelled += static_cast<double>(pixels.size() - labelled.size());
      }
    });
    // A whole bar fills its box but for the shear. An edge can cut one down to a triangle, which fills half.
    ASSERT_GE(filled.size(), 12);
    std::ranges::sort(filled);
    EXPECT_GT(filled.front(), 0.45);
    EXPECT_GT(filled[filled.size() * 3 / 4], 0.9);
    // A tile leaves a bar unlabelled if it shows less than a quarter.
    EXPECT_LT(unlabelled / coloured, options.input.is_tiled() ? 0.05 : 0.003);
  }
}

TEST_F(TaskTargets, MasksCoverTheRenderedBars) {
  draw_images(false);
  for (int way = 0; const LoaderOptions& options : ways_to_load()) {
    SCOPED_TRACE(way++);
    double coloured = 0;
    double unlabelled = 0;
    int wrong = 0;
    for_each_sample(kMasks, options, [&](const Shown& shown) {
      // At a quarter of the size, a linear filter reads the four pixels around each centre.
      cv::Mat centres;
      cv::resize(shown.pixels, centres, shown.pixels.size() / 4, 0, 0, cv::INTER_LINEAR);
      const cv::Mat grey = pixels_near(centres, cv::Scalar::all(114), 15);
      for (int class_id = 0; class_id < 3; ++class_id) {
        const cv::Mat bars = pixels_near(centres, colour_of(class_id), 15);
        for (size_t i = 0; i < shown.mask_owners.size(); ++i) {
          const kernels::MaskOwner owner = shown.mask_owners[i];
          ASSERT_LE(owner, std::ssize(shown.targets));
          wrong += static_cast<int>(owner != 0 && class_id == 0 && grey.data[i] != 0);
          if (bars.data[i] == 0) continue;
          ++coloured;
          unlabelled += static_cast<int>(owner == 0);
          wrong += static_cast<int>(owner != 0 && shown.targets[owner - 1].class_id != class_id);
        }
      }
    });
    EXPECT_GT(coloured, 1000);
    EXPECT_LT(wrong / coloured, 0.002);
    EXPECT_LT(unlabelled / coloured, options.input.is_tiled() ? 0.05 : 0.003);
  }
}

TEST_F(TaskTargets, KeypointsLieOnTheirSpotsAndLeftStaysLeft) {
  draw_images(true);
  for (int way = 0; const LoaderOptions& options : ways_to_load()) {
    SCOPED_TRACE(way++);
    int labelled = 0;
    int misplaced = 0;
    int whole_figures = 0;
    for_each_sample(kPose, options, [&](const Shown& shown) {
      const std::array spots{pixels_near(shown.pixels, cv::Scalar::all(255), 70),
                             pixels_near(shown.pixels, cv::Scalar::all(0), 70)};
      for (size_t first = 0; first < shown.keypoints.size(); first += 3) {
        std::vector<cv::Point2f> figure;
        for (size_t i = 0; i < 3; ++i) {
          const kernels::TargetKeypoint& keypoint = shown.keypoints[first + i];
          EXPECT_EQ(keypoint.sigma, figure_schema().sigmas[i]);
          if (keypoint.labelled == 0) continue;
          const cv::Point2f at = figure.emplace_back(keypoint.x * shown.pixels.cols, keypoint.y * shown.pixels.rows);
          const cv::Point pixel(cvFloor(at.x), cvFloor(at.y));
          ASSERT_TRUE(cv::Rect({}, shown.pixels.size()).contains(pixel));
          ++labelled;
          misplaced += static_cast<int>(spots[i == 0 ? 0 : 1].at<uint8_t>(pixel) == 0);
        }
        if (figure.size() < 3) continue;
        ++whole_figures;
        EXPECT_GT((figure[1] - figure[0]).cross(figure[2] - figure[0]), 0);
      }
    });
    EXPECT_GE(whole_figures, 12);
    // A keypoint under a pasted object is hidden, and so is still labelled.
    EXPECT_LE(misplaced, options.augmentation.copy_paste > 0 ? labelled / 20 : 0);
  }
}

TEST_F(TaskTargets, AreTheSameForAnyWorkersRanksAndCache) {
  draw_images(true);
  const std::vector<const uint8_t*> addresses(split.size());
  const auto equal = [](const auto& all, const auto& last) {
    return std::ranges::equal(std::as_bytes(std::span(all).last(last.size())), std::as_bytes(std::span(last)));
  };
  for (const TaskSpec& task : {kOriented, kMasks, kPose}) {
    LoaderOptions options = ways_to_load()[5];
    options.augmentation.mixup = options.augmentation.cutmix = 1;
    options.task = task;
    options.keypoints = figure_schema();
    const Batch whole = first_batch(split, options);
    options.workers = options.ranks = 2;
    options.rank = 1;
    options.device_images = addresses;
    const Batch half = first_batch(split, options);
    ASSERT_EQ(std::ssize(half.targets), whole.target_offsets[4] - whole.target_offsets[2]);
    EXPECT_EQ(half.keypoints.size(), task.keypoints.count * half.targets.size());
    EXPECT_EQ(2 * half.mask_owners.size(), whole.mask_owners.size());
    EXPECT_TRUE(equal(whole.targets, half.targets) && equal(whole.keypoints, half.keypoints) &&
                equal(whole.mask_owners, half.mask_owners));

    // A rank with no share gets the first image as a placeholder.
    options.ranks = 6;
    options.rank = 5;
    const Batch placeholder = first_batch(split, options);
    EXPECT_EQ(std::ssize(placeholder.targets), whole.target_offsets[1]);
    EXPECT_EQ(4 * placeholder.mask_owners.size(), whole.mask_owners.size());
  }
}

// These need no pixels. The image has the input's size, so that the targets can be worked out by hand.
class OneImagesTargets : public ::testing::Test {
 protected:
  void add(Geometry geometry, const Box& box = {0, 0, 64, 32}) {
    split[0].annotations.push_back({box});
    split[0].geometry.push_back(std::move(geometry));
  }

  SampleTargets targets(const TaskSpec& task, const Augmentation& augmentation = {}) const {
    const LoaderOptions options{
        .input = {32, 64}, .task = task, .keypoints = schema, .training = true, .augmentation = augmentation};
    const EpochPlan plan = plan_epoch(split, options, {});
    return draw_sample(split, options, plan, plan.batches[0], 0).targets;
  }

  // A row of the mask, with a digit for each pixel's owner.
  std::string mask_row(int y, const Augmentation& augmentation = {}) const {
    const std::vector<kernels::MaskOwner> owners = targets(kMasks, augmentation).mask_owners;
    std::string row;
    for (int x = 0; x < 16; ++x) row += std::to_string(owners.at(16 * y + x));
    return row;
  }

  // The x of each keypoint in pixels, or -1 if it is not labelled.
  std::vector<float> keypoint_columns(const Augmentation& augmentation) const {
    std::vector<float> columns;
    for (const kernels::TargetKeypoint& keypoint : targets(kPose, augmentation).keypoints)
      columns.push_back(keypoint.labelled != 0 ? 64 * keypoint.x : -1);
    return columns;
  }

  static std::vector<Point> band(float left, float right) { return {{left, 4}, {right, 4}, {right, 28}, {left, 28}}; }

  static void expect_box(const kernels::Target& target, const std::array<float, 5>& expected) {
    const kernels::CentreBox& box = target.box;
    const std::array found{64 * box.x, 32 * box.y, 64 * box.w, 32 * box.h, target.angle};
    for (size_t i = 0; i < found.size(); ++i) EXPECT_NEAR(found[i], expected[i], 1e-4) << i;
  }

  Split split{{.width = 64, .height = 32}};
  KeypointSchema schema = figure_schema();
};

TEST_F(OneImagesTargets, AnOrientedBoxKeepsItsLongSideFirstUnderFlips) {
  add({.polygons = {{{10, 5}, {26, 17}, {23, 21}, {7, 9}}}});
  add({.polygons = {band(40, 46)}});
  add({.polygons = {band(10, 50)}});
  const float slope = std::atan(0.75F);
  expect_box(targets(kOriented).rows[0], {16.5, 13, 20, 5, slope});
  expect_box(targets(kOriented, {.fliplr = 1}).rows[0], {47.5, 13, 20, 5, -slope});
  expect_box(targets(kOriented, {.fliplr = 1, .flipud = 1}).rows[0], {47.5, 19, 20, 5, slope});
  expect_box(targets(kOriented, {.fliplr = 1}).rows[1], {21, 16, 24, 6, kHalfTurn / 2});
  expect_box(targets(kOriented, {.flipud = 1}).rows[2], {30, 16, 40, 24, 0});
}

TEST_F(OneImagesTargets, ADiagonalBoxAlwaysGetsTheLowEndOfTheAngles) {
  for (float x = 0; const float y : {0.1F, 1.3F, 2.F, 3.7F, 9.9F}) {
    add({.polygons = {{{x, y + 8}, {x + 8, y}, {x + 10, y + 2}, {x + 2, y + 10}}}});
    x += 7.3F;
  }
  for (const double zoom : {1.0, 0.7, 0.9}) {
    const std::vector<kernels::Target> rows = targets(kOriented, {.scale_range = {{zoom, zoom}}}).rows;
    ASSERT_EQ(rows.size(), 5);
    for (const kernels::Target& row : rows) EXPECT_NEAR(row.angle, -kHalfTurn / 4, 1e-5);
  }
}

TEST_F(OneImagesTargets, ACutShortensAnOrientedBoxAndDoesNotTurnIt) {
  // Both are 40 by 10, in the direction (0.8, 0.6). The image's edge leaves 15 of the first one's upper side.
  add({.polygons = {{{-20, -5}, {12, 19}, {6, 27}, {-26, 3}}}});
  expect_box(targets(kOriented).rows[0], {3, 18.5, 15, 10, std::atan(0.75F)});
  // Only a corner of the second is left, 5 along and 20 / 3 across, so its sides trade places.
  add({.polygons = {{{-28, -8}, {4, 16}, {-2, 24}, {-34, 0}}}});
  expect_box(targets(kOriented).rows[1], {0, 103.F / 6, 20.F / 3, 5, std::atan(0.75F) + kHalfTurn / 2});
}

TEST_F(OneImagesTargets, AMaskHasThePixelsWhoseCentresItCovers) {
  add({.polygons = {band(5.9F, 17.9F), band(12, 22.1F), band(41, 43)}});
  EXPECT_EQ(mask_row(0), "0000000000000000");
  EXPECT_EQ(mask_row(1), "0111110000100000");
  EXPECT_EQ(mask_row(6, {.fliplr = 1}), "0000010000111110");
}

TEST_F(OneImagesTargets, TheOutlinesOfARunLengthMaskHaveHoles) {
  add({.polygons = {band(4, 40), {{12, 12}, {12, 20}, {24, 20}, {24, 12}}}, .mask = {.runs = {1}}});
  EXPECT_EQ(mask_row(2), "0111111111000000");
  EXPECT_EQ(mask_row(3), "0110001111000000");
}

TEST_F(OneImagesTargets, TheSmallerMaskIsInFront) {
  add({.polygons = {band(16, 24)}});
  add({.polygons = {band(4, 48)}});
  add({.polygons = {band(40, 56)}});
  EXPECT_EQ(mask_row(3), "0222112222333300");
}

TEST_F(OneImagesTargets, APastedObjectHidesASmallerOne) {
  add({.polygons = {band(0, 20)}});
  add({.polygons = {band(32, 48)}});
  EXPECT_EQ(mask_row(3, {.copy_paste = 1}), "1111333322244444");
}

TEST_F(OneImagesTargets, KeypointsTradePlacesInOneMirrorButNotInTwo) {
  add({.keypoints = {{{16, 8}}, {{8, 16}, 1}, {{24, 16}, 0}}}, {4, 4, 28, 28});
  EXPECT_EQ(keypoint_columns({}), (std::vector<float>{16, 8, -1}));
  EXPECT_EQ(keypoint_columns({.fliplr = 1}), (std::vector<float>{48, -1, 56}));
  EXPECT_EQ(keypoint_columns({.flipud = 1}), (std::vector<float>{16, -1, 8}));
  EXPECT_EQ(keypoint_columns({.fliplr = 1, .flipud = 1}), (std::vector<float>{48, 56, -1}));
}

TEST_F(OneImagesTargets, NothingIsMirroredWithoutAFlipIndex) {
  add({.polygons = {band(4, 28)}, .keypoints = {{{16, 8}}, {{8, 16}}, {{24, 16}}}}, {4, 4, 28, 28});
  EXPECT_EQ(keypoint_columns({.copy_paste = 1}), (std::vector<float>{16, 8, 24, 48, 40, 56}));
  schema.flip_index.clear();
  EXPECT_EQ(keypoint_columns({.fliplr = 1, .copy_paste = 1}), (std::vector<float>{16, 8, 24}));
  EXPECT_EQ(targets(kPose, {.flipud = 1}).keypoints[0].y, 0.25F);
}

TEST_F(OneImagesTargets, AKeypointIsLabelledOutsideItsBoxButNotOutsideTheFrame) {
  add({.keypoints = {{{64, 32}}, {{40, 16}}, {{-1, 16}}}}, {24, 12, 36, 20});
  EXPECT_EQ(keypoint_columns({}), (std::vector<float>{64, 40, -1}));
  EXPECT_EQ(keypoint_columns({.scale_range = {{2, 2}}}), (std::vector<float>{-1, 48, -1}));
  EXPECT_EQ(keypoint_columns({.scale_range = {{0.5, 0.5}}}), (std::vector<float>{48, 36, -1}));
}

}  // namespace
}  // namespace yolamp::testing
