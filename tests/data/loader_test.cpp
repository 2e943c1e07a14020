#include "data/loader.h"

#include <algorithm>
#include <opencv2/imgproc.hpp>
#include <set>

#include "data/sampling/sample.h"
#include "tests/data/fixtures.h"

namespace yolamp::testing {
namespace {

using namespace data;

constexpr Augmentation kEverything{.mosaic = 0.7,
                                   .mixup = 0.3,
                                   .fliplr = 0.5,
                                   .flipud = 0.5,
                                   .degrees = 20,
                                   .translate = 0.1,
                                   .scale = 0.5,
                                   .shear = 5,
                                   .perspective = 0.001,
                                   .hsv_h = 0.015,
                                   .hsv_s = 0.7,
                                   .hsv_v = 0.4};

std::vector<Batch> rest_of_epoch(Loader& loader) {
  std::vector<Batch> batches;
  while (const Batch* batch = loader.next()) batches.push_back(*batch);
  return batches;
}

std::vector<Batch> run(const Split& split, const LoaderOptions& options, const Epoch& epoch = {}) {
  Loader loader(split, options);
  loader.start(epoch);
  return rest_of_epoch(loader);
}

bool same(std::span<const Batch> first, std::span<const Batch> second) {
  return std::ranges::equal(first, second, [](const Batch& a, const Batch& b) {
    return a.shape == b.shape && a.pixels == b.pixels && a.target_offsets == b.target_offsets &&
           std::ranges::equal(std::as_bytes(std::span(a.targets)), std::as_bytes(std::span(b.targets)));
  });
}

std::vector<int> visited(const std::vector<Batch>& batches) {
  std::vector<int> images;
  for (const Batch& batch : batches) {
    for (const Placement& placement : batch.placements) images.push_back(placement.image);
  }
  return images;
}

cv::Mat picture(const Batch& batch, int slot) {
  const Size size{batch.shape.w, batch.shape.h};
  return to_bgr(&batch.pixels[slot * size.area() * 3], size);
}

std::vector<Box> boxes(const Batch& batch, int slot) {
  std::vector<Box> result;
  const auto width = static_cast<float>(batch.shape.w);
  const auto height = static_cast<float>(batch.shape.h);
  for (int i = batch.target_offsets[slot]; i < batch.target_offsets[slot + 1]; ++i) {
    const kernels::CentreBox& box = batch.targets[i].box;
    result.push_back(Box::from_centre(box.x * width, box.y * height, box.w * width, box.h * height));
  }
  return result;
}

float distance(const Box& a, const Box& b) {
  return std::max({std::abs(a.x1 - b.x1), std::abs(a.y1 - b.y1), std::abs(a.x2 - b.x2), std::abs(a.y2 - b.y2)});
}

class Loading : public ::testing::Test {
 protected:
  void add(const cv::Mat& image, std::vector<Annotation> annotations) {
    const std::string name = std::to_string(split.size()) + ".png";
    split.push_back({folder.write(name, encode(image, ".png")), image.cols, image.rows, std::move(annotations)});
  }
  void add_noise(std::initializer_list<Size> sizes) {
    for (const Size size : sizes) add(noise(size.width, size.height, split.size() + 1), {{{4, 6, 20, 18}, 1}});
  }
  void add_assorted_noise() { add_noise({{64, 48}, {30, 90}, {200, 50}, {64, 64}, {40, 33}, {70, 99}, {128, 64}}); }
  cv::Mat original(int image) const { return cv::imread(split[image].path.string()); }

  TemporaryFolder folder;
  Split split;
};

TEST_F(Loading, WithNoAugmentationGivesTheFilesAndTheirLabels) {
  add_noise({{64, 64}, {64, 64}});
  add(noise(64, 64, 7), {{.box = {0, 0, 30, 30}, .crowd = true}});
  const std::vector<Batch> batches = run(split, {.input = InputSpec::square(64), .training = true});
  ASSERT_EQ(batches.size(), 1);
  const Batch& batch = batches[0];
  ASSERT_EQ(batch.shape, (Shape{3, 64, 64, 3}));
  for (int slot = 0; slot < 3; ++slot) {
    const int image = batch.placements[slot].image;
    EXPECT_EQ(difference(picture(batch, slot), original(image)), 0);
    EXPECT_EQ(boxes(batch, slot), image == 2 ? std::vector<Box>() : std::vector{split[image].annotations[0].box});
  }
  EXPECT_EQ(batch.targets[0].class_id, 1);
}

TEST_F(Loading, AnEpochThatIsStartedEarlyIsTheSameEpoch) {
  add_assorted_noise();
  const LoaderOptions options{
      .input = InputSpec::square(64), .batch_size = 2, .workers = 2, .training = true, .augmentation = kEverything};
  const std::vector<Batch> expected = run(split, options, {.index = 1});
  Loader loader(split, options);
  for (const Epoch& early : {Epoch{.index = 1}, Epoch{.index = 2}, Epoch{.index = 1, .mosaic = false}}) {
    loader.start(early);
    loader.start({.index = 1});
    EXPECT_TRUE(same(rest_of_epoch(loader), expected));
  }
}

TEST_F(Loading, TakesItsShapeFromTheInputSpec) {
  add_noise({{64, 64}});
  const Batch batch = run(split, {.input = {.height = 32, .width = 96}, .training = true})[0];
  ASSERT_EQ(batch.shape, (Shape{1, 32, 96, 3}));
  EXPECT_LT(distance(boxes(batch, 0).at(0), {34, 3, 42, 9}), 1e-3);
  EXPECT_EQ(run(split, {.input = {32, 32, 1}, .training = true})[0].pixels.size(), 32 * 32);
  for (const InputSpec& input : {InputSpec{32, 40}, InputSpec{40, 32}})
    EXPECT_TRUE(fails_with([&] { run(split, {.input = input}); }, ErrorKind::internal));
}

TEST_F(Loading, ATilesLabelsLieOnItsObjectsAtAnyScale) {
  cv::Mat image(150, 260, CV_8UC3, cv::Scalar::all(0));
  cv::rectangle(image, cv::Rect(100, 60, 40, 30), cv::Scalar::all(255), cv::FILLED);
  add(image, {{{100, 60, 140, 90}}});
  for (const InputSpec& input : {InputSpec{64, 64, 3, {}, {128}}, InputSpec{64, 96, 3, {}, {60}}}) {
    for (const bool training : {true, false}) {
      int seen = 0;
      for (const Batch& batch : run(split, {.input = input, .training = training, .augmentation = {.fliplr = 0.5}})) {
        for (int slot = 0; slot < batch.shape.n; ++slot) {
          cv::Mat white;
          cv::inRange(picture(batch, slot), cv::Scalar::all(160), cv::Scalar::all(255), white);
          const cv::Rect2f found = cv::boundingRect(white);
          for (const Box& box : boxes(batch, slot)) {
            EXPECT_LT(distance(box, {found.x, found.y, found.br().x, found.br().y}), 2);
            ++seen;
          }
        }
      }
      EXPECT_GT(seen, 2);
    }
  }
}

TEST_F(Loading, ValidatesInFramesThatFitARectangularInput) {
  add_noise({{160, 90}, {90, 160}});
  const std::vector<Batch> batches = run(split, {.input = {.height = 96, .width = 160}});
  ASSERT_EQ(batches.size(), 2);
  EXPECT_EQ(batches[0].shape, (Shape{1, 128, 192, 3}));  // 160 x 90 and half a stride
  EXPECT_EQ(batches[1].shape, (Shape{1, 128, 96, 3}));   // 54 x 96 and half a stride
}

TEST_F(Loading, FlipsWithoutBlurring) {
  add_noise({{64, 64}});
  const Batch batch = run(split, {.input = InputSpec::square(64), .training = true, .augmentation = {.fliplr = 1}})[0];
  cv::Mat expected;
  cv::flip(original(0), expected, 1);
  EXPECT_EQ(difference(picture(batch, 0), expected), 0);
  EXPECT_EQ(boxes(batch, 0), (std::vector<Box>{{44, 6, 60, 18}}));
}

TEST_F(Loading, AValidationImageIsTheSameInAnyBatchAndOnAnyRank) {
  add_noise({{100, 300}, {300, 70}, {290, 70}, {128, 128}, {130, 128}, {120, 128}, {400, 330}, {50, 21}});
  std::map<int, cv::Mat> alone;
  for (const Batch& batch : run(split, {.input = InputSpec::square(128), .batch_size = 1}))
    alone[batch.placements[0].image] = picture(batch, 0);
  for (const auto& [batch_size, ranks] : {std::pair{2, 1}, {8, 1}, {3, 2}, {8, 3}}) {
    std::set<int> seen;
    for (int rank = 0; rank < ranks; ++rank) {
      for (const Batch& batch :
           run(split, {.input = InputSpec::square(128), .batch_size = batch_size, .rank = rank, .ranks = ranks})) {
        for (int slot = 0; slot < batch.shape.n; ++slot) {
          seen.insert(batch.placements[slot].image);
          EXPECT_EQ(difference(picture(batch, slot), alone.at(batch.placements[slot].image)), 0);
        }
      }
    }
    EXPECT_EQ(seen.size(), split.size());
  }
  EXPECT_EQ(run(split, {.input = InputSpec::square(128), .batch_size = 8}).size(), 5);
}

TEST_F(Loading, ValidatesInPaddedRectanglesSortedByAspect) {
  add_noise({{100, 300}, {300, 70}, {50, 21}, {128, 128}, {400, 330}});
  const std::vector<Batch> batches =
      run(split, {.input = InputSpec::square(128), .batch_size = 2, .augmentation = kEverything});
  ASSERT_EQ(visited(batches), (std::vector{1, 2, 4, 3, 0}));
  ASSERT_EQ(batches.size(), 5);
  EXPECT_EQ(batches[0].shape, (Shape{1, 64, 160, 3}));
  EXPECT_EQ(batches[1].shape, (Shape{1, 96, 160, 3}));
  EXPECT_EQ(batches[2].shape, (Shape{1, 128, 160, 3}));
  EXPECT_EQ(batches[3].shape, (Shape{1, 160, 160, 3}));
  EXPECT_EQ(batches[4].shape, (Shape{1, 160, 64, 3}));
  const std::vector<cv::Rect> places{
      {10, 16, 43, 128}, {16, 17, 128, 30}, {16, 21, 128, 54}, {16, 16, 128, 128}, {16, 11, 128, 106}};
  for (const Batch& batch : batches) {
    for (int slot = 0; slot < batch.shape.n; ++slot) {
      const Placement& placement = batch.placements[slot];
      const cv::Rect place = places[placement.image];
      cv::Mat expected(batch.shape.h, batch.shape.w, CV_8UC3, cv::Scalar::all(114));
      cv::resize(original(placement.image), expected(place), place.size(), 0, 0,
                 placement.image == 2 ? cv::INTER_LINEAR : cv::INTER_AREA);
      EXPECT_EQ(difference(picture(batch, slot), expected), 0);
      EXPECT_LT(distance(placement.to_image(boxes(batch, slot).at(0)), {4, 6, 20, 18}), 1e-3);
      const LabelledImage& image = split[placement.image];
      const cv::Rect2f edges = place;
      EXPECT_LT(distance(placement.to_image({edges.x, edges.y, edges.br().x, edges.br().y}),
                         {0, 0, static_cast<float>(image.width), static_cast<float>(image.height)}),
                1e-3);
    }
  }
}

TEST_F(Loading, KeepsBoxesOnTheirObjectsThroughEveryWarp) {
  for (const Size size : {Size{128, 96}, Size{60, 90}, Size{300, 200}}) {
    cv::Mat image(size.height, size.width, CV_8UC3, cv::Scalar::all(114));
    const cv::Rect2f object = cv::Rect(size.width / 5, size.height / 3, size.width / 3, size.height / 4);
    image(object) = cv::Scalar::all(254);
    add(image, {{{object.x, object.y, object.br().x, object.br().y}}});
  }
  Augmentation warps = kEverything;
  warps.mixup = warps.hsv_v = 0;
  int checked = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Batch batch = run(split, {.input = InputSpec::square(128),
                                    .training = true,
                                    .seed = seed,
                                    .augmentation = warps,
                                    .rect = seed % 5 == 0,
                                    .multi_scale = seed % 2 == 0 ? 0.5 : 0})[0];
    for (int slot = 0; slot < batch.shape.n; ++slot) {
      cv::Mat bright;
      cv::inRange(picture(batch, slot), cv::Scalar::all(184), cv::Scalar::all(255), bright);
      std::vector<std::vector<cv::Point>> outlines;
      cv::findContours(bright, outlines, cv::RETR_EXTERNAL, cv::CHAIN_APPROX_SIMPLE);
      const std::vector<Box> targets = boxes(batch, slot);
      EXPECT_LE(targets.size(), outlines.size());
      for (const auto& outline : outlines) {
        const cv::Rect found = cv::boundingRect(outline);
        // A rotated object that the frame cuts off is smaller than its box, or has no box.
        if (found.x < 2 || found.y < 2 || found.br().x > bright.cols - 2 || found.br().y > bright.rows - 2) continue;
        const cv::Rect2f edges = found;
        const Box seen{edges.x, edges.y, edges.br().x, edges.br().y};
        EXPECT_TRUE(std::ranges::any_of(targets, [&](const Box& box) { return distance(box, seen) < 2; })) << seed;
        ++checked;
      }
    }
  }
  EXPECT_GT(checked, 100);
}

TEST_F(Loading, DropsBoxesTooSmallOrThinToLearnFrom) {
  add(noise(320, 320), {{{0, 0, 2, 50}, 0}, {{0, 0, 3, 3}, 1}, {{0, 0, 310, 3}, 2}, {{0, 0, 290, 3}, 3}});
  const Batch batch = run(split, {.input = InputSpec::square(320), .training = true})[0];
  ASSERT_EQ(batch.targets.size(), 2);
  EXPECT_EQ(batch.targets[0].class_id, 1);
  EXPECT_EQ(batch.targets[1].class_id, 3);
}

TEST_F(Loading, GivesTheSameBatchesForAnyWorkersAndCache) {
  add_assorted_noise();
  LoaderOptions options{.input = InputSpec::square(64),
                        .batch_size = 2,
                        .training = true,
                        .seed = 3,
                        .augmentation = kEverything,
                        .multi_scale = 0.5};
  const std::vector<Batch> expected = run(split, options, {.index = 4});
  ASSERT_EQ(expected.size(), 4);
  for (const int workers : {1, 2, 9}) {
    options.workers = workers;
    options.cache = workers == 2 ? ImageCache::ram : ImageCache::none;
    EXPECT_TRUE(same(run(split, options, {.index = 4}), expected)) << workers;
    EXPECT_TRUE(same(run(split, options, {.index = 4, .first_batch = 3}), std::span(expected).subspan(3))) << workers;
  }
  EXPECT_FALSE(same(run(split, options, {.index = 5}), expected));
  ++options.seed;
  EXPECT_FALSE(same(run(split, options, {.index = 4}), expected));
}

TEST_F(Loading, OnComputeThreadsGivesTheSameBatches) {
  add_assorted_noise();
  LoaderOptions options{.input = InputSpec::square(64), .batch_size = 3, .training = true, .augmentation = kEverything};
  const std::vector<Batch> expected = run(split, options);
  options.on_compute_threads = true;
  for (options.workers = 0; options.workers < 4; ++options.workers)
    EXPECT_TRUE(same(run(split, options), expected)) << options.workers;
}

TEST_F(Loading, OnComputeThreadsStartsNoWorkerAndDecodesNothingBetweenCalls) {
  add_noise({{64, 64}, {64, 64}, {64, 64}});
  const auto threads = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); };
  const auto before = threads();
  Loader loader(split, {.input = InputSpec::square(64),
                        .batch_size = 1,
                        .workers = 2,
                        .on_compute_threads = true,
                        .training = true,
                        .rect = true});
  loader.start();
  EXPECT_LE(threads(), before);
  for (const int image : {0, 1}) {
    folder.write(split[image].path, encode(noise(64, 64, 10 + image), ".png"));
    EXPECT_EQ(difference(picture(*loader.next(), 0), original(image)), 0);
  }
  folder.write("2.png", "overwritten");
  EXPECT_TRUE(fails_with([&] { loader.next(); }, ErrorKind::data, {"2.png"}));
}

TEST_F(Loading, CanBeRestartedAndDestroyedMidEpoch) {
  add_assorted_noise();
  const LoaderOptions options{
      .input = InputSpec::square(64), .batch_size = 1, .workers = 3, .training = true, .augmentation = kEverything};
  const std::vector<Batch> expected = run(split, options);
  Loader loader(split, options);
  EXPECT_EQ(loader.next(), nullptr);
  for (int round = 1; round < 20; ++round) {
    loader.start({.index = round});
    for (int i = 0; i < round % 3; ++i) ASSERT_NE(loader.next(), nullptr);
    loader.start();
    EXPECT_TRUE(same(rest_of_epoch(loader), expected));
  }
  loader.start({.first_batch = loader.batches()});
  EXPECT_EQ(loader.next(), nullptr);
  loader.start();
}

TEST_F(Loading, ThrowsAWorkersErrorAtItsBatch) {
  add_noise({{64, 64}, {64, 64}});
  folder.write("1.png", "overwritten");
  Loader loader(split, {.input = InputSpec::square(64), .batch_size = 1, .workers = 2});
  loader.start();
  EXPECT_NE(loader.next(), nullptr);
  EXPECT_TRUE(fails_with([&] { loader.next(); }, ErrorKind::data, {"1.png"}));
}

TEST_F(Loading, VisitsEveryImageOnceInANewOrderUnlessRectangular) {
  add_assorted_noise();
  LoaderOptions options{.input = InputSpec::square(64), .batch_size = 3, .training = true};
  const std::vector<int> by_aspect{2, 6, 0, 4, 3, 5, 1};
  const std::vector<int> first = visited(run(split, options));
  EXPECT_TRUE(std::ranges::is_permutation(first, by_aspect));
  EXPECT_NE(visited(run(split, options, {.index = 1})), first);
  options.rect = true;
  options.batch_size = 2;
  options.augmentation.mosaic = 1;
  const std::vector<Batch> batches = run(split, options, {.index = 1});
  EXPECT_EQ(visited(batches), by_aspect);
  EXPECT_EQ(batches.front().shape, (Shape{2, 32, 64, 3}));
  EXPECT_EQ(batches.back().shape, (Shape{1, 64, 32, 3}));
  EXPECT_EQ(difference(picture(batches[2], 0), original(3)), 0);
}

// These tests need no pixels, so they can draw thousands of samples.
class Drawing : public ::testing::Test {
 protected:
  std::vector<Sample> draw(const Augmentation& augmentation, const Epoch& epoch = {}) const {
    const LoaderOptions options{.input = InputSpec::square(320), .training = true, .augmentation = augmentation};
    const EpochPlan plan = plan_epoch(split, options, epoch);
    std::vector<Sample> samples;
    for (const BatchPlan& batch : plan.batches) {
      for (int slot = 0; slot < batch.count; ++slot) samples.push_back(draw_sample(split, options, plan, batch, slot));
    }
    return samples;
  }

  // The tolerance is four standard errors.
  static void expect_moments(const std::vector<double>& values, double mean, double deviation) {
    cv::Scalar found_mean;
    cv::Scalar found_deviation;
    cv::meanStdDev(values, found_mean, found_deviation);
    EXPECT_NEAR(found_mean[0], mean, 4 * deviation / std::sqrt(values.size()));
    EXPECT_NEAR(found_deviation[0], deviation, 4 * deviation / std::sqrt(2 * values.size()));
  }

  Split split = Split(4000, {.width = 320, .height = 320, .annotations = {{{0, 0, 320, 320}}}});
};

TEST_F(Drawing, FollowsTheStatedDistributions) {
  std::vector<double> centre;
  std::vector<double> zoom;
  std::vector<double> shift;
  std::vector<double> flipped;
  std::vector<double> mixed;
  std::vector<double> share;
  std::vector<double> value;
  for (const Sample& sample :
       draw({.mosaic = 1, .mixup = 0.5, .fliplr = 0.5, .translate = 0.1, .scale = 0.5, .hsv_v = 0.4})) {
    const kernels::Scene& scene = sample.spec.scenes[0];
    const kernels::Tile& tile = scene.tiles[0];
    centre.push_back(tile.left < 160 ? tile.left + 320 : tile.left);
    zoom.push_back(1 / scene.to_canvas[4]);
    shift.push_back((319.5 - scene.to_canvas[5]) / scene.to_canvas[4] + 0.5);
    flipped.push_back(scene.to_canvas[0] < 0 ? 1 : 0);
    mixed.push_back(sample.spec.scene_count - 1);
    if (sample.spec.scene_count == 2) share.push_back(sample.spec.first_share);
    value.push_back(sample.spec.gains.value);
  }
  const double uniform = 1 / std::sqrt(3);  // the deviation of a number within +-1
  expect_moments(centre, 319.5, 160 * uniform);
  expect_moments(zoom, 1, 0.5 * uniform);
  expect_moments(shift, 160, 32 * uniform);
  expect_moments(flipped, 0.5, 0.5);
  expect_moments(mixed, 0.5, 0.5);
  expect_moments(share, 0.5, std::sqrt(0.25 / 65));
  expect_moments(value, 1, 0.4 * uniform);
}

TEST_F(Drawing, DropsAnObjectOnceATenthOfItIsLeft) {
  double least = 1;
  for (const Sample& sample : draw({.translate = 0.9})) {
    for (const kernels::Target& target : sample.targets.rows)
      least = std::min<double>(least, target.box.w * target.box.h);
  }
  EXPECT_NEAR(least, 0.1005, 0.0005);
}

TEST_F(Drawing, TakesImagesAndMosaicPartnersByWeight) {
  std::vector<double> weights(split.size());
  weights[5] = 1;
  weights[70] = 3;
  std::vector<double> heavier;
  for (const Sample& sample : draw({.mosaic = 1}, {.image_weights = weights})) {
    heavier.push_back(sample.placement.image == 70 ? 1 : 0);
    const kernels::Scene& scene = sample.spec.scenes[0];
    for (int i = 0; i < scene.tile_count; ++i) ASSERT_GT(weights[scene.tiles[i].image], 0);
  }
  expect_moments(heavier, 0.75, std::sqrt(0.75 * 0.25));
}

TEST_F(Drawing, ScalesBatchesByHalfToOneAndAHalfInWholeStrides) {
  std::set<int> sides;
  for (const BatchPlan& batch :
       plan_epoch(split, {.input = InputSpec::square(128), .training = true, .multi_scale = 0.5}, {}).batches) {
    EXPECT_EQ(batch.output.height, batch.output.width);
    sides.insert(batch.output.width);
  }
  EXPECT_EQ(sides, (std::set{64, 96, 128, 160, 192}));
}

}  // namespace
}  // namespace yolamp::testing
