#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace yolamp {

// False, not an exception, where the path cannot be looked at.
bool is_present(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);

// A path as someone wrote it in a file: with backslashes, stray spaces, quotes or a leading ~/.
std::filesystem::path typed_path(std::string_view text);

// Without "." and "..", unless a symbolic link gives them another meaning.
std::filesystem::path tidy(const std::filesystem::path& path);

// The images under a folder, or those that a text file lists (relative to itself or to `root`), or the one image named.
std::vector<std::filesystem::path> list_images(const std::filesystem::path& place, const std::filesystem::path& root);

// Where an image's YOLO label file may be, best first: with an "images" folder changed to "labels", or beside it.
std::vector<std::filesystem::path> label_places(const std::filesystem::path& image);

}  // namespace yolamp
