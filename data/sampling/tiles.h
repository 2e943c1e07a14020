#pragma once

#include <span>
#include <vector>

#include "common/random.h"
#include "data/dataset.h"
#include "data/images/sheet.h"

namespace yolamp::data {

// The samples of a training epoch: one for each image, or with tiles as many as cover the images.
int samples_per_epoch(const Split& split, const InputSpec& input);

// Training mixes the tiles of as many images as take this much memory. It then moves on to other images, so that each
// is decoded once in an epoch.
constexpr size_t kTilePoolBytes = size_t{256} << 20;

// An estimate of the most memory that sheets take at once, if the tiles of `pool_bytes` of them are used together.
size_t bytes_kept_for_tiles(const Split& split, const InputSpec& input, size_t pool_bytes);

// Draws `counts[image]` training windows of each image, in a random order.
std::vector<Window> draw_tiles(const Split& split, const InputSpec& input, std::span<const int> counts, Random& random);

// Whether a window shows enough of an object for it to be labelled there. Both are in the image's pixels.
bool shows_enough(const Window& window, const Box& object);
// The same by the area of its polygons. A slanted object fills little of its upright box.
bool shows_enough(const Window& window, const Geometry& object, const Box& image);

}  // namespace yolamp::data
