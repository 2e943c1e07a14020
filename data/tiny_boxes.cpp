#include "data/tiny_boxes.h"

#include <fmt/format.h>
#include <algorithm>

#include "data/rotated_box.h"

namespace yolamp::data {

double input_scale(const LabelledImage& image, const InputSpec& input) {
  if (input.is_tiled()) return static_cast<double>(input.long_side()) / input.tiling.size;
  return std::min(static_cast<double>(input.width) / std::max(image.width, 1),
                  static_cast<double>(input.height) / std::max(image.height, 1));
}

std::optional<std::string> advice_on_tiny_boxes(const Split& split, const InputSpec& input, TaskKind task) {
  constexpr double kTinySide = 8;  // one cell of the finest level
  constexpr double kGoodSide = 16;
  constexpr double kManyShare = 0.2;
  constexpr int kTileStep = Tiling::kMinSize;
  size_t boxes = 0;
  const bool can_tile = task == TaskKind::detect || task == TaskKind::obb;
  std::vector<double> tiny;  // their short sides, in the image's pixels if it can be tiled, and else in the input's
  for (const LabelledImage& image : split) {
    for (size_t i = 0; i < image.annotations.size(); ++i) {
      const Annotation& object = image.annotations[i];
      if (object.crowd) continue;
      ++boxes;
      const double side = task == TaskKind::obb ? enclosing_rectangle(image.geometry.at(i).polygons.at(0)).height
                                                : std::min(object.box.width(), object.box.height());
      const double scaled = side * input_scale(image, input);
      if (scaled < kTinySide) tiny.push_back(can_tile ? side : scaled);
    }
  }
  const double share = static_cast<double>(tiny.size()) / static_cast<double>(std::max<size_t>(boxes, 1));
  if (share < kManyShare) return std::nullopt;
  const auto median = tiny.begin() + std::ssize(tiny) / 2;
  std::ranges::nth_element(tiny, median);
  const std::string problem = fmt::format(
      "{:.0f}% of the training boxes would have a side under {} pixels at --imgsz {}{}, which is too small to find "
      "well.",
      100 * share, kTinySide, input.height == input.width ? "" : fmt::format("{} ", input.height), input.width);
  if (!can_tile) return fmt::format("{} A typical one of them has {:.1f} pixels, so raise --imgsz.", problem, *median);
  const int tile = std::max(1, static_cast<int>(input.long_side() * *median / kGoodSide / kTileStep)) * kTileStep;
  return fmt::format("{} With --tile {}, a typical one of them would have {:.0f} pixels.", problem, tile,
                     *median * input.long_side() / tile);
}

}  // namespace yolamp::data
