#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "data/readers/layouts/layout.h"

namespace yolamp::data {

// The images of all the splits that have a label file for each.
std::vector<std::filesystem::path> all_images(const Layout& layout);

// Whether the file is named like a list of classes, such as classes.txt or obj.names.
bool is_names_file(const std::filesystem::path& file);

// The folder's list of classes, or an empty path.
std::filesystem::path names_file_in(const std::filesystem::path& folder);

// Reads a file with one class name on each line.
Classes read_names_file(const std::filesystem::path& file, Diagnostics& diagnostics);

// Names the classes class0, class1 and so on, and adds a warning about `file`.
Classes numbered_classes(int count, const std::filesystem::path& file, Diagnostics& diagnostics);

// Finds the classes of a data set that does not list them. They come from a names file in `root` or beside the labels,
// or else are the sorted names in its labels. The result does not depend on which splits are requested.
std::optional<Classes> find_classes(const Layout& layout, const std::filesystem::path& root, Diagnostics& diagnostics);

// One more than the highest class of any YOLO label, and at least 1.
int count_yolo_classes(const Layout& layout, KeypointShape keypoints = {});

}  // namespace yolamp::data
