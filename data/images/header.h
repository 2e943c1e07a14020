#pragma once

#include <optional>
#include <string_view>

#include "data/images/image.h"

namespace yolamp {

enum class ImageFormat { jpeg, png };

struct ImageHeader {
  ImageFormat format = ImageFormat::jpeg;
  Size stored;
  int orientation = 1;  // EXIF's, from 1 to 8

  Size upright() const { return orientation >= 5 ? Size{stored.height, stored.width} : stored; }
};

// From the first bytes of a file. Empty for other formats, and if the header is broken or goes on past `bytes`.
std::optional<ImageHeader> parse_image_header(std::string_view bytes);

// Whether `tail` ends as a whole file of `format` does.
bool has_end_marker(ImageFormat format, std::string_view tail);

}  // namespace yolamp
