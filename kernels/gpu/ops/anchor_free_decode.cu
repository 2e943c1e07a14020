#include "kernels/gpu/ops/anchor_free_level.cuh"

namespace yolamp::kernels::gpu {
namespace {

// A thread takes one axis of one cell.
template <class T>
__global__ void decode_boxes(AnchorFreeGrid grid, int level, AnchorFreeViews<T> views, int64_t pixels,
                             float* predictions) {
  const AnchorFreeGrid::Level size = grid.levels[level];
  for (int64_t item = first_item(); item < 2 * pixels; item += item_step()) {
    const auto pixel = static_cast<int>(item / 2);
    const auto axis = static_cast<int>(item % 2);
    const float before = views.distance(pixel, axis, grid.bins);
    const float after = views.distance(pixel, axis + 2, grid.bins);
    const float centre = centre_of(axis == 0 ? pixel % size.width : pixel / size.width % size.height);
    float* row =
        predictions + static_cast<int64_t>(grid.index_of(level, pixel)) * (kAnchorFreeFirstClass + grid.classes);
    row[axis] = ((after - before) / 2 + centre) * size.stride;
    row[axis + 2] = (before + after) * size.stride;
    if (axis == 0) row[kSides] = 1;
  }
}

// A column is one class, since rows of 5 + classes floats are not aligned for vector stores.
template <class T>
__global__ void decode_classes(AnchorFreeGrid grid, int level, View<T> scores, unsigned pixels, float* predictions) {
  const int class_id = own_column();
  if (class_id >= grid.classes) return;
  for (unsigned pixel = first_pixel(); pixel < pixels; pixel += pixel_step()) {
    const int64_t row = grid.index_of(level, static_cast<int>(pixel));
    predictions[row * (kAnchorFreeFirstClass + grid.classes) + kAnchorFreeFirstClass + class_id] =
        sigmoid(widen(*scores.at(pixel, class_id)));
  }
}

// A thread takes one cell, once its box is decoded.
template <class T>
__global__ void decode_extras(HeadLogits<Access<T>> logits, float* predictions, float* extras) {
  for (int64_t index = first_item(); index < logits.grid.cells(); index += item_step())
    logits.decode_extras(static_cast<int>(index), predictions, extras);
}

}  // namespace

template <>
void enqueue(Stream& stream, const op::AnchorFreeDecode& op) {
  const AnchorFreeGrid grid = grid_of(op.head);
  for (int index = 0; index < grid.level_count; ++index) {
    const op::AnchorFreeLevel& level = op.head.levels[index];
    const int64_t pixels = level.boxes.shape.pixels();
    with_type(level.boxes.dtype, [&]<class T>(T) {
      const AnchorFreeViews<T> views = views_of<T>(level);
      launch(stream, "decode_boxes", decode_boxes<T>, flat_grid(stream, 2 * pixels), grid, index, views, pixels,
             op.predictions);
      launch(stream, "decode_classes", decode_classes<T>, pixel_grid(stream, pixels, grid.classes), grid, index,
             views.scores, static_cast<unsigned>(pixels), op.predictions);
    });
  }
  if (grid.extras.channels == 0) return;
  with_type(op.head.levels[0].boxes.dtype, [&]<class T>(T) {
    launch(stream, "decode_extras", decode_extras<T>, flat_grid(stream, grid.cells()), logits_of<T>(op.head),
           op.predictions, op.extras);
  });
}

}  // namespace yolamp::kernels::gpu
