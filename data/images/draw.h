#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "data/batch.h"
#include "data/images/figure.h"
#include "data/images/image.h"

// Pictures are RGB, whatever the channels of the images that they show: see to_rgb().
namespace yolamp::data {

Image picture_in(const Batch& batch, int slot);

// The bytes of a JPEG that shows up to 16 images of a batch, each with its named objects.
using TargetFigures = std::function<std::vector<Figure>(const Batch& batch, int slot, Size size)>;
std::string batch_picture(const Batch& batch, const TargetFigures& figures, std::span<const std::string> names);

// The bytes of a JPEG of `image`, shrunk if its long side is over `long_side`.
std::string thumbnail(Image image, int long_side);

struct DrawOptions {
  int thickness = 0;  // line width in pixels; 0 chooses one from the image's size
  bool names = true;
  bool confidences = true;  // after the names
};

// `figures` are most confident first.
void draw_figures(Image& image, std::span<const Figure> figures, std::span<const std::string> names,
                  const DrawOptions& options);

// The pixels that `box` touches; at least one.
Image crop(const Image& image, const Box& box);
// The pixels of an oriented box, turned upright. Those outside the image are black.
Image crop(const Image& image, const RotatedBox& box);

// Writes the format that the extension names, or else a JPEG.
void write_image(const std::filesystem::path& path, Image image);

}  // namespace yolamp::data
