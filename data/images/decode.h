#pragma once

#include <filesystem>

#include "data/images/image.h"

// A file's bytes decide its format, not its name. Failures are data errors that start with the path.
namespace yolamp {

// Whether the name is that of an image, and not of a hidden file.
bool is_image_name(const std::filesystem::path& path);

// The upright size. For a JPEG or PNG that ends properly, only the header is read; any other file is decoded.
Size read_image_size(const std::filesystem::path& path);

// Given `least_long_side`, a JPEG may come at 1/2, 1/4 or 1/8 of its size, which is much quicker.
Image read_image(const std::filesystem::path& path, int least_long_side = 0);

}  // namespace yolamp
