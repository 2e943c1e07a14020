#include "data/sampling/sample_targets.h"

#include <algorithm>
#include <functional>

#include "common/error.h"

namespace yolamp::data {
namespace {

// A point of the frame, in fractions of the output's width and height.
Point fractions_of(Point point, const FrameView& view) {
  const float x = point.x / static_cast<float>(view.frame.width);
  const float y = point.y / static_cast<float>(view.frame.height);
  return {view.flip_x ? 1 - x : x, view.flip_y ? 1 - y : y};
}

kernels::Target upright_target(const PlacedObject& object, const FrameView& view) {
  const Box& box = object.box;
  const Point centre = fractions_of({(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2}, view);
  return {object.class_id,
          {centre.x, centre.y, box.width() / static_cast<float>(view.frame.width),
           box.height() / static_cast<float>(view.frame.height)}};
}

WarpedGeometry geometry_after(const Homography& map, const PlacedObject& object) {
  if (!object.geometry) fail(ErrorKind::internal, "An oriented box or a mask has no polygons.");
  WarpedGeometry geometry = *object.geometry;
  geometry.warp(map);
  return geometry;
}

// The rectangle is fitted in the output, since --multi-scale may stretch one axis more than the other.
kernels::Target oriented_target(const PlacedObject& object, const FrameView& view) {
  const RotatedBox box = geometry_after(view.to_output(), object).oriented_bounds();
  const auto width = static_cast<float>(view.output.width);
  const auto height = static_cast<float>(view.output.height);
  return {object.class_id,
          {box.centre.x / width, box.centre.y / height, box.width / width, box.height / height},
          box.angle};
}

void append_keypoints(const PlacedObject& object, const FrameView& view, const KeypointSchema& schema,
                      std::vector<kernels::TargetKeypoint>& targets) {
  // Two mirrors make a rotation, in which left stays left.
  const bool swaps_sides = object.mirrored != (view.flip_x != view.flip_y) && !schema.flip_index.empty();
  for (int i = 0; i < schema.shape.count; ++i) {
    const int source = swaps_sides ? schema.flip_index[i] : i;
    const bool labelled = source < std::ssize(object.keypoints) && object.keypoints[source].visibility != 0;
    const Point at = labelled ? fractions_of(object.keypoints[source].at, view) : Point{};
    targets.push_back({at.x, at.y, schema.sigma(i), static_cast<int>(labelled)});
  }
}

// Where labels overlap, the smaller object is taken to be in front, unless the larger one was pasted over it.
std::vector<kernels::MaskOwner> draw_mask_owners(std::span<const PlacedObject> objects, const FrameView& view,
                                                 Size size) {
  struct ScannedMask {
    kernels::MaskOwner owner;
    std::vector<PixelRun> runs;
    int64_t pixels = 0;
  };
  const Homography to_mask = FrameView{view.frame, size, view.flip_x, view.flip_y}.to_output();
  std::vector<ScannedMask> masks;
  for (const PlacedObject& object : objects) {
    ScannedMask mask{static_cast<kernels::MaskOwner>(masks.size() + 1), geometry_after(to_mask, object).pixels(size)};
    for (const PixelRun& run : mask.runs) mask.pixels += run.x2 - run.x1;
    masks.push_back(std::move(mask));
  }
  std::ranges::stable_sort(masks, std::greater(), &ScannedMask::pixels);

  std::vector<kernels::MaskOwner> owners(size.area());
  for (const ScannedMask& mask : masks) {
    for (const auto& [y, x1, x2] : mask.runs) {
      for (kernels::MaskOwner& owner : std::span(owners).subspan(static_cast<size_t>(y) * size.width + x1, x2 - x1)) {
        if (owner == 0 || !objects[owner - 1].is_pasted_over(objects[mask.owner - 1])) owner = mask.owner;
      }
    }
  }
  return owners;
}

}  // namespace

Homography FrameView::to_output() const {
  return Homography::translation(flip_x ? output.width : 0, flip_y ? output.height : 0) *
         Homography::scaling((flip_x ? -1.0 : 1.0) * output.width / frame.width,
                             (flip_y ? -1.0 : 1.0) * output.height / frame.height);
}

Size mask_size(const TaskSpec& task, Size output) {
  if (task.kind != TaskKind::segment) return {};
  return {output.width / task.mask_stride, output.height / task.mask_stride};
}

SampleTargets make_targets(std::span<const PlacedObject> objects, const FrameView& view, const TaskSpec& task,
                           const KeypointSchema& schema) {
  SampleTargets targets;
  for (const PlacedObject& object : objects) {
    targets.rows.push_back(task.kind == TaskKind::obb ? oriented_target(object, view) : upright_target(object, view));
    if (task.kind == TaskKind::pose) append_keypoints(object, view, schema, targets.keypoints);
  }
  if (task.kind == TaskKind::segment)
    targets.mask_owners = draw_mask_owners(objects, view, mask_size(task, view.output));
  return targets;
}

}  // namespace yolamp::data
