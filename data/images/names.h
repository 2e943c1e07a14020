#pragma once

#include <filesystem>

namespace yolamp::data {

// Whether the name is that of an image, and not of a hidden file.
bool is_image_name(const std::filesystem::path& path);

// Whether the name is that of a video, and not of a hidden file.
bool is_video_name(const std::filesystem::path& path);

// Whether the name is that of an image or a video that a data set cannot use, such as HEIC.
bool is_unread_image_name(const std::filesystem::path& path);

}  // namespace yolamp::data
