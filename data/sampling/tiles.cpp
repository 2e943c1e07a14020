#include "data/sampling/tiles.h"

#include <algorithm>
#include <numeric>

#include "common/error.h"
#include "common/text.h"
#include "data/sampling/warped_geometry.h"

namespace yolamp::data {
namespace {

constexpr int64_t kMostTiles = 100'000'000;   // an epoch's plan takes about 100 bytes for each
constexpr double kShareAroundObjects = 0.75;  // the other tiles fall anywhere, and so show the background
constexpr double kMostShareOfWholeImages = 0.1;
constexpr float kLeastVisibleShare = 0.25F;

// A tile that holds the whole object, at a random place in it. An object too large for that gets the whole image.
Window window_around(const Sheet& sheet, const Box& object, Random& random) {
  const Box tile = sheet.tile_near(0, 0).region;
  if (object.width() > tile.width() || object.height() > tile.height()) return sheet.whole();
  const double x = random.uniform(object.x2 - tile.width(), object.x1);
  const double y = random.uniform(object.y2 - tile.height(), object.y1);
  return sheet.tile_near(x, y);
}

Window window_anywhere(const Sheet& sheet, Random& random) {
  const Box tile = sheet.tile_near(0, 0).region;
  const Box image = sheet.whole().region;
  const double x = random.uniform() * (image.width() - tile.width());
  const double y = random.uniform() * (image.height() - tile.height());
  return sheet.tile_near(x, y);
}

void draw_windows(const Sheet& sheet, const LabelledImage& image, int count, Random& random,
                  std::vector<Window>& windows) {
  std::vector<Box> objects;
  for (const Annotation& object : image.annotations) {
    if (!object.crowd) objects.push_back(object.box);
  }
  for (int i = 0; i < count; ++i) {
    // Detection also looks at the whole image, so the model must learn what is, and is not, an object at that scale.
    if (i == 0 && random.chance(kMostShareOfWholeImages * count)) {
      windows.push_back(sheet.whole());
    } else if (!objects.empty() && random.chance(kShareAroundObjects)) {
      windows.push_back(window_around(sheet, objects[random.below(static_cast<int>(objects.size()))], random));
    } else {
      windows.push_back(window_anywhere(sheet, random));
    }
  }
}

}  // namespace

int samples_per_epoch(const Split& split, const InputSpec& input) {
  int64_t samples = 0;
  for (int image = 0; image < std::ssize(split); ++image) samples += sheet_of(split, input, image).tiles();
  if (samples > kMostTiles) {
    fail(ErrorKind::usage, "--tile {} cuts these images into {} tiles, and the limit is {}. Give a larger one.",
         input.tiling.size, with_commas(samples), with_commas(kMostTiles));
  }
  return static_cast<int>(samples);
}

// The next pool is begun before the last is finished.
size_t bytes_kept_for_tiles(const Split& split, const InputSpec& input, size_t pool_bytes) {
  size_t total = 0;
  for (int image = 0; image < std::ssize(split); ++image) {
    const size_t bytes = sheet_of(split, input, image).bytes();
    total += bytes;
    pool_bytes = std::max(pool_bytes, bytes);
  }
  return std::min(total, 2 * pool_bytes);
}

std::vector<Window> draw_tiles(const Split& split, const InputSpec& input, std::span<const int> counts,
                               Random& random) {
  std::vector<int> images(split.size());
  std::iota(images.begin(), images.end(), 0);
  random.shuffle(images);
  std::vector<Window> order;
  for (auto image = images.begin(); image != images.end();) {
    std::vector<Window> pool;
    for (size_t bytes = 0; image != images.end(); ++image) {
      const Sheet sheet = sheet_of(split, input, *image);
      if (bytes > 0 && bytes + sheet.bytes() > kTilePoolBytes) break;
      bytes += sheet.bytes();
      draw_windows(sheet, split[*image], counts[*image], random, pool);
    }
    random.shuffle(pool);
    order.insert(order.end(), pool.begin(), pool.end());
  }
  return order;
}

bool shows_enough(const Window& window, const Box& object) {
  return !window.is_tile ||
         intersection(window.region, object) >= kLeastVisibleShare * std::min(object.area(), window.region.area());
}

bool shows_enough(const Window& window, const Geometry& object, const Box& image) {
  if (!window.is_tile) return true;
  const double whole = WarpedGeometry(object, image).source_area();
  return WarpedGeometry(object, window.region).source_area() >=
         kLeastVisibleShare * std::min<double>(whole, window.region.area());
}

}  // namespace yolamp::data
