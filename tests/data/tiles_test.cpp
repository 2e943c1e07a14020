#include "data/sampling/tiles.h"

#include <set>

#include "data/images/recent.h"
#include "data/sampling/epoch_plan.h"
#include "data/tiny_boxes.h"
#include "tests/data/fixtures.h"

namespace yolamp::testing {
namespace {

InputSpec tiled(int side, int tile) { return {.height = side, .width = side, .tiling = {.size = tile}}; }

Split frames(int count, Size size, const std::vector<Annotation>& objects) {
  return Split(count, {.width = size.width, .height = size.height, .annotations = objects});
}

TEST(Tiles, CoverTheImageAndOverlapAtLeastAsAsked) {
  for (const InputSpec& input :
       {tiled(320, 640), tiled(64, 100), tiled(128, 50), InputSpec{96, 160, 3, {}, {333, 0.5}}}) {
    for (const Size size : {Size{1920, 1080}, Size{641, 20}, Size{37, 3001}, Size{30, 30}, Size{1, 900}}) {
      const std::vector<Window> windows = Sheet(size, input).cover();
      const Box image{0, 0, static_cast<float>(size.width), static_cast<float>(size.height)};
      EXPECT_EQ(windows.back().region, image);
      EXPECT_EQ(std::ranges::count(windows, false, &Window::is_tile), 1);
      if (windows.size() == 1) continue;
      const Box first = windows.front().region;
      const Box last = windows[windows.size() - 2].region;
      EXPECT_EQ((Box{first.x1, first.y1, last.x2, last.y2}), image);
      for (size_t i = 1; i + 1 < windows.size(); ++i) {
        const Box& tile = windows[i].region;
        EXPECT_GE(intersection(tile, windows[i - 1].region) / tile.area(),
                  tile.x1 > 0 ? input.tiling.overlap - 0.01 : 0);
      }
    }
  }
  EXPECT_EQ(Sheet({1920, 1080}, tiled(320, 640)).tiles(), 4 * 2);
}

TEST(Tiles, ASheetIsNeverMuchLargerThanItsImage) {
  EXPECT_LT(Sheet({14000, 14000}, tiled(640, 160)).bytes(), size_t{14000} * 14000 * 3 * 1.02);
}

TEST(Tiles, AnEpochFavoursObjectsAndKeepsSomeBackground) {
  const Box car{3000, 2000, 3040, 2020};
  const Split split = frames(20, {4000, 3000}, {{car}});
  const EpochPlan plan = plan_epoch(split, {.input = tiled(320, 640), .training = true}, {});
  ASSERT_EQ(plan.order.size(), 20 * 8 * 6);
  const auto share = [&](const auto& holds) { return std::ranges::count_if(plan.order, holds) / (20.0 * 8 * 6); };
  EXPECT_NEAR(share([&](const Window& window) { return car.clipped_to(window.region) == car; }), 0.77, 0.05);
  EXPECT_GT(share([&](const Window& window) { return intersection(car, window.region) == 0; }), 0.15);
  EXPECT_EQ(std::ranges::count(plan.order, false, &Window::is_tile), 20);
}

TEST(Tiles, AnEpochDecodesEachImageOnceAndKeepsFew) {
  const Split split = frames(300, {4000, 3000}, {});
  const LoaderOptions options{.input = tiled(640, 640), .training = true, .augmentation = {.mosaic = 1}};
  const EpochPlan plan = plan_epoch(split, options, {});
  std::vector<std::weak_ptr<const Image>> loaded;
  RecentImages recent([&](int /*image*/) {
    auto image = std::make_shared<const Image>();
    loaded.push_back(image);
    return image;
  });
  for (int position = 0; position < std::ssize(plan.order); ++position) {
    const auto use = [&](int at) {
      recent.get(plan.order[at].image, *plan.keep_until(position, plan.order[at].image));
    };
    use(position);
    std::ranges::for_each(plan.partners[position].positions, use);
    if (position % options.batch_size < options.batch_size - 1) continue;
    const size_t kept = std::ranges::count(loaded, false, &std::weak_ptr<const Image>::expired);
    ASSERT_LE(kept * sheet_of(split, options.input, 0).bytes(), 3 * kTilePoolBytes);
    recent.finish(position / options.batch_size);
    recent.release();
  }
  EXPECT_EQ(loaded.size(), split.size());
}

TEST(Tiles, ACutBoxIsKeptIfAQuarterOfItOrOfTheTileShows) {
  const Window tile = Sheet({400, 400}, tiled(64, 100)).tile_near(0, 0);
  EXPECT_TRUE(shows_enough(tile, {90, 10, 128, 30}));
  EXPECT_FALSE(shows_enough(tile, {90, 10, 132, 30}));
  EXPECT_TRUE(shows_enough(tile, {45, 45, 400, 400}));
  EXPECT_FALSE(shows_enough(tile, {55, 55, 400, 400}));
}

TEST(TinyBoxes, TheSuggestedTileMendsThem) {
  const Split split = frames(3, {1920, 1080}, {{{0, 0, 40, 25}}, {{0, 0, 30, 20}}, {{0, 0, 400, 300}}});
  EXPECT_TRUE(contains(advice_on_tiny_boxes(split, InputSpec::square(320)).value_or(""), {"67%", "--tile 496"}));
  EXPECT_FALSE(advice_on_tiny_boxes(split, tiled(320, 496)));
  EXPECT_FALSE(advice_on_tiny_boxes(split, InputSpec::square(800)));
  EXPECT_FALSE(advice_on_tiny_boxes({}, InputSpec::square(320)));
}

TEST(TinyBoxes, AreMeasuredAndMendedAsTheTaskAllows) {
  // The bar is 10 pixels wide, and its upright box 68.
  const Split split{{.width = 640,
                     .height = 640,
                     .annotations = {{{0, 0, 86, 68}}},
                     .geometry = {{.polygons = {{{6, 0}, {86, 60}, {80, 68}, {0, 8}}}}}}};
  const auto advice = [&](int size, TaskKind task) {
    return advice_on_tiny_boxes(split, InputSpec::square(size), task).value_or("");
  };
  EXPECT_EQ(advice(320, TaskKind::detect), "");
  EXPECT_TRUE(contains(advice(320, TaskKind::obb), {"100%", "--tile 192"}));
  EXPECT_TRUE(contains(advice(64, TaskKind::segment), {"6.8 pixels, so raise --imgsz."}));
}

TEST(Tiles, JudgeASlantedObjectByItsOwnArea) {
  // The first tile shows two fifths of the bar and a sixth of its upright box, and the second a sixth and a third.
  const Geometry bar{.polygons = {{{4, 0}, {100, 96}, {96, 100}, {0, 4}}}};
  const Box image{0, 0, 200, 200};
  EXPECT_TRUE(shows_enough({.region = {0, 0, 40, 40}, .is_tile = true}, bar, image));
  EXPECT_FALSE(shows_enough({.region = {42, 0, 200, 58}, .is_tile = true}, bar, image));
}

}  // namespace
}  // namespace yolamp::testing
