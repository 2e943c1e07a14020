#pragma once

#include "data/batch.h"
#include "data/images/image.h"
#include "kernels/math/render_spec.h"

// Letterboxing scales an image without distortion and centres it on a grey frame. The loader uses the geometry alone,
// since it renders its samples later and perhaps on another device.
namespace yolamp::data {

// The ways of resizing differ by at most a pixel in size, which is enough to change detections.
enum class Resizing {
  // As deployed YOLO models are fed: sides are rounded to the nearest pixel, and the filter is bilinear.
  // Results are mapped back by one factor, which ignores that rounding.
  deployment,
  // The same, but each axis is mapped back by its own factor.
  deployment_by_axis,
  // As YOLO models are scored: sides are rounded up, and shrinking averages over areas. Training has the same sizes.
  validation,
};

struct ScaledSize {
  Size size;
  float scale_x = 1, scale_y = 1;  // the factors by which boxes are mapped
};

// The size of `image` once it is scaled, up or down, to just fit within `bounds`.
ScaledSize scale_to_fit(Size image, Size bounds, Resizing resizing);

// Where a scaled image lies in a frame. The caller fills in which image it is, and the tile's pixels.
struct PlacedImage {
  kernels::Tile tile;
  Placement placement;
};

// Puts the image's top left corner at (left, top). What falls outside the frame is cut off.
PlacedImage place_at(const ScaledSize& image, Size frame, int left, int top);
// An odd pixel of padding goes to the right or to the bottom.
PlacedImage place_in_centre(const ScaledSize& image, Size frame);

struct Letterbox {
  Image frame;
  Placement placement;
};

// Scales `image` to fit within `bounds`, and centres it in `frame`.
Letterbox letterbox(Image image, Size bounds, Size frame, Resizing resizing);

// The letterbox for deployment, whose frame is `bounds`. Given a `stride`, the frame shrinks to the
// smallest multiple of the stride that holds the image.
Letterbox letterbox(Image image, Size bounds, int stride = 0, Resizing resizing = Resizing::deployment);

}  // namespace yolamp::data
