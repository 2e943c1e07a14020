#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "data/readers/problems.h"

namespace yolamp::data {

// JPEGImages/, images/ or FiftyOne's data/ in `root`, or else `root` itself.
std::filesystem::path image_folder_in(const std::filesystem::path& root);

// The images under a folder, or those that a text file lists (relative to itself or to `root`), or the one image named.
// A list in Pascal VOC's ImageSets/ may hold ids. The bad lines of a list are errors in `diagnostics`.
std::vector<std::filesystem::path> list_images(const std::filesystem::path& place, const std::filesystem::path& root,
                                               std::string_view split, Diagnostics& diagnostics);
// The same for a folder or a list, with the videos too. The bad lines of a list are thrown.
std::vector<std::filesystem::path> list_images_and_videos(const std::filesystem::path& place,
                                                          const std::filesystem::path& root);

// The sorted images of all the places of a split. A place without images is a data error, whose message starts with
// `named_in`.
std::vector<std::filesystem::path> images_of_split(std::span<const std::filesystem::path> places,
                                                   const std::filesystem::path& root, std::string_view split,
                                                   std::string_view named_in, Diagnostics& diagnostics);

// Whether `place` is a folder with no image of any format, or a list with no line.
bool is_empty_place(const std::filesystem::path& place);

constexpr std::string_view kEmptyValMessage = "the val split has no images, so some are held out from train instead.";

}  // namespace yolamp::data
