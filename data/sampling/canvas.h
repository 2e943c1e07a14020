#pragma once

#include <array>
#include <optional>
#include <vector>

#include "data/batch.h"
#include "data/dataset.h"
#include "data/images/sheet.h"
#include "data/sampling/placed_object.h"
#include "kernels/math/render_spec.h"

namespace yolamp::data {

// Windows of the images of a split, on a grey background.
class Canvas {
 public:
  // One window, centred on a canvas of `size`.
  static Canvas letterbox(const Split& split, TaskKind task, const Window& window, Size size);
  // Four windows that meet at (x, y), on a canvas of twice the height and width of `frame`.
  static Canvas mosaic(const Split& split, TaskKind task, const std::array<Window, 4>& windows, Size frame, int x,
                       int y);

  Size size() const { return size_; }
  // The objects in canvas pixels, clipped to their window and to the canvas. Crowd regions are left out.
  const std::vector<PlacedObject>& objects() const { return objects_; }
  // The placement of the window that was added last.
  const Placement& placement() const { return placement_; }

  // The scene that renders the canvas into an image of size `output`. Tiles that are out of view are left out, so that
  // they are not decoded.
  kernels::Scene view(const Homography& to_output, Size output) const;

 private:
  Canvas(TaskKind task, Size size) : task_(task), size_(size) {}
  void add(const LabelledImage& source, const Window& window, const PlacedImage& placed);
  // Empty if the window, which is the last one added, shows too little of it.
  std::optional<PlacedObject> place(const LabelledImage& source, size_t annotation, const Window& window) const;

  TaskKind task_;
  Size size_;
  std::vector<kernels::Tile> tiles_;
  std::vector<PlacedObject> objects_;
  Placement placement_;
};

// The geometry of an image's annotation, if it has polygons that outline the object. Otherwise null.
const Geometry* outline_of(const LabelledImage& image, size_t annotation);

}  // namespace yolamp::data
