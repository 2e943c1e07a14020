#include "data/sampling/epoch_plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/error.h"
#include "common/random.h"
#include "kernels/ranks.h"

namespace yolamp::data {
namespace {

double aspect(const LabelledImage& image) { return static_cast<double>(image.height) / image.width; }

// Leaves `order` as it is if no image has any weight.
void draw_by_weight(const std::vector<double>& weights, Random& random, std::vector<int>& order) {
  require(weights.size() == order.size(), "there is one weight per image");
  require(std::ranges::all_of(weights, [](double weight) { return weight >= 0 && std::isfinite(weight); }),
          "image weights are finite and not negative");
  std::vector<double> sums(weights.size());
  std::partial_sum(weights.begin(), weights.end(), sums.begin());
  if (sums.back() == 0) return;
  for (int& image : order) {
    image = static_cast<int>(std::ranges::lower_bound(sums, (1 - random.uniform()) * sums.back()) - sums.begin());
  }
}

// The smallest frame, in whole strides, that holds every image from `widest` to `tallest`. Validation adds half a
// stride.
Size rectangular_frame(const LabelledImage& widest, const LabelledImage& tallest, const LoaderOptions& options) {
  const auto side = [&](int64_t part, int64_t whole) {
    const int64_t stride = options.stride;
    const int64_t margin = options.training ? 0 : whole * stride;
    return static_cast<int>(
        ceil_div(2 * std::min(part, whole) * options.input.long_side() + margin, 2 * whole * stride) * stride);
  };
  return {side(widest.width, widest.height), side(tallest.height, tallest.width)};
}

// The end of the batch that starts at position `first`. An image's padding changes its detections, so validation puts
// images together only if each would get the same frame alone.
int end_of_batch(const Split& split, std::span<const int> order, int first, const LoaderOptions& options) {
  const int limit = std::min(first + options.batch_size, static_cast<int>(order.size()));
  if (options.training) return limit;
  const auto frame_at = [&](int position) {
    return rectangular_frame(split[order[position]], split[order[position]], options);
  };
  int end = first + 1;
  while (end < limit && frame_at(end) == frame_at(first)) ++end;
  return end;
}

Size draw_scale(Size frame, int stride, double range, Random& random) {
  const int strides = std::max(frame.width, frame.height) / stride;
  const int least = std::max(1, static_cast<int>(std::ceil(strides * (1 - range))));
  const int drawn = least + random.below(static_cast<int>(strides * (1 + range)) - least + 1);
  const auto side = [&](int pixels) { return ceil_div(pixels / stride * drawn, strides) * stride; };
  return {side(frame.width), side(frame.height)};
}

}  // namespace

EpochPlan plan_epoch(const Split& split, const LoaderOptions& options, const Epoch& epoch) {
  // Images that are sampled by weight have no fixed order, so weights override `rect`.
  const bool weighted = options.training && !epoch.image_weights.empty();
  EpochPlan plan{.epoch = epoch.index, .rectangular = !options.training || (options.rect && !weighted)};
  plan.mosaic = epoch.mosaic && !plan.rectangular;
  std::vector<int>& order = plan.order;
  order.resize(split.size());
  std::iota(order.begin(), order.end(), 0);
  Random random{hash_name("schedule"), options.seed, static_cast<uint64_t>(epoch.index)};
  if (plan.rectangular) {
    std::ranges::stable_sort(order, {}, [&](int image) { return aspect(split[image]); });
  } else {
    random.shuffle(order);
  }
  if (weighted) draw_by_weight(epoch.image_weights, random, order);

  for (int first = 0, end = 0; first < std::ssize(order); first = end) {
    end = end_of_batch(split, order, first, options);
    BatchPlan batch{.first = first, .count = end - first};
    batch.frame = plan.rectangular ? rectangular_frame(split[order[first]], split[order[end - 1]], options)
                                   : size_of(options.input);
    const Size output = options.training && options.multi_scale > 0
                            ? draw_scale(batch.frame, options.stride, options.multi_scale, random)
                            : batch.frame;
    batch.output = options.input.resized(output.height, output.width);
    batch.total = batch.count;
    const kernels::Share share = kernels::share_of(batch.total, options.rank, options.ranks);
    batch.first += share.count > 0 ? share.first : 0;
    batch.count = std::max(share.count, 1);
    plan.batches.push_back(batch);
  }
  if (plan.mosaic && options.augmentation.mosaic > 0) {
    plan.partners = draw_partners(order, options.batch_size, random);
  }
  return plan;
}

}  // namespace yolamp::data
