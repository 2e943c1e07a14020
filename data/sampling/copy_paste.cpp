#include "data/sampling/copy_paste.h"

#include <algorithm>
#include <cmath>

#include "data/sampling/warp.h"

namespace yolamp::data {
namespace {

constexpr float kMostCovered = 0.3F;

float most_covered(std::span<const PlacedObject> present, const Box& cover) {
  float most = 0;
  for (const PlacedObject& object : present) most = std::max(most, covered_share(object.box, cover));
  return most;
}

// The objects that have polygons, in a random order.
std::vector<const PlacedObject*> shuffled_cutouts(std::span<const PlacedObject> objects, Random& random) {
  std::vector<const PlacedObject*> cutouts;
  for (const PlacedObject& object : objects) {
    if (object.geometry) cutouts.push_back(&object);
  }
  random.shuffle(cutouts);
  return cutouts;
}

// Halves round to even, as in Python.
size_t count_for(double share, size_t total) {
  return static_cast<size_t>(std::nearbyint(share * static_cast<double>(total)));
}

}  // namespace

std::vector<PlacedObject> choose_least_covering(std::span<const PlacedObject> offered,
                                                std::span<const PlacedObject> present, double share, Random& random) {
  // Many objects cover nothing. The shuffle keeps such ties from always going to the first labels.
  std::vector<std::pair<float, const PlacedObject*>> allowed;
  for (const PlacedObject* object : shuffled_cutouts(offered, random)) {
    if (const float covered = most_covered(present, object->box); covered < kMostCovered)
      allowed.emplace_back(covered, object);
  }
  std::ranges::stable_sort(allowed, {}, [](const auto& entry) { return entry.first; });
  std::vector<PlacedObject> chosen;
  for (const auto& [covered, object] : std::span(allowed).first(count_for(share, allowed.size())))
    chosen.push_back(*object);
  return chosen;
}

std::vector<PlacedObject> choose_at_random(std::span<const PlacedObject> offered, std::span<const PlacedObject> present,
                                           double share, Random& random) {
  const std::vector<const PlacedObject*> cutouts = shuffled_cutouts(offered, random);
  std::vector<PlacedObject> chosen;
  for (const PlacedObject* object : std::span(cutouts).first(count_for(share, cutouts.size()))) {
    if (std::max(most_covered(present, object->box), most_covered(chosen, object->box)) < kMostCovered)
      chosen.push_back(*object);
  }
  return chosen;
}

std::vector<kernels::MaskWord> paste_mask(std::span<const PlacedObject> pasted, const Homography& to_output,
                                          Size output) {
  std::vector<kernels::MaskWord> mask(static_cast<size_t>(output.height) * kernels::mask_row_words(output.width));
  for (const PlacedObject& object : pasted) {
    const std::optional<PlacedObject> seen = object.warped(to_output, box_around(output));
    if (!seen || !seen->geometry) continue;
    for (const auto& [y, x1, x2] : seen->geometry->pixels(output)) {
      kernels::MaskWord* row = &mask[static_cast<size_t>(y) * kernels::mask_row_words(output.width)];
      for (int word = x1 / kernels::kMaskWordBits; word < kernels::mask_row_words(x2); ++word) {
        const int x = word * kernels::kMaskWordBits;
        row[word] |= kernels::bits_between(x1 - x, x2 - x);
      }
    }
  }
  return mask;
}

}  // namespace yolamp::data
