#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/readers/formats/formats.h"
#include "data/readers/problems.h"

namespace yolamp::data {

// A split that is listed in one file, such as a COCO JSON.
struct CatalogueSource {
  std::filesystem::path file;
  std::filesystem::path root;                        // under which the file's own subsets have their folders
  std::vector<std::filesystem::path> image_folders;  // where else its images may be, best first
  std::string advice;                                // for when they are in none of those
};

// A split is a catalogue, or else images that have a label file each.
struct SplitSource {
  std::optional<CatalogueSource> catalogue;
  std::vector<std::filesystem::path> images;  // sorted; at least one
};

struct Classes {
  std::vector<std::string> names;         // if empty, they are the categories of a catalogue
  std::string file;                       // the file that names them, for messages
  const LabelFormat* named_in = nullptr;  // set if the names are just those that labels of this format use
  KeypointShape keypoints;
  bool stated = true;          // by a data YAML or a Darknet file, and not merely found
  std::filesystem::path root;  // of the data set
  KeypointOrder keypoint_order;
};

// Says where the splits of a data set are, and what its classes are called. It opens no image.
class Layout {
 public:
  Layout() = default;
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  virtual ~Layout() = default;

  // Whether it declares "train", "val" or "test".
  virtual bool has(std::string_view split) const = 0;
  // Throws a data error if the split is not declared or cannot be found.
  virtual SplitSource source(std::string_view split, Diagnostics& diagnostics) const = 0;
  // `first` is the first split that will be read.
  virtual Classes classes(std::string_view first, Diagnostics& diagnostics) const = 0;
  virtual ImageSettings image_settings() const { return {}; }
  virtual StatedKeypoints stated_keypoints(std::span<const std::string> /*class_names*/) const { return {}; }
  // Whether the user listed the splits in a file, in which case a missing one is an error.
  virtual bool is_described() const { return false; }
  // Whether the validation images are to be taken from the training images.
  virtual bool holds_out() const { return has("train") && !has("val"); }

  std::string reason;  // what was found, such as "the data YAML pets.yaml"
};

// Like Layout::source(), but an absent split gives nothing. So does a faulty one other than train, since its problems
// are reported when it is read.
SplitSource find_source(const Layout& layout, std::string_view split);

}  // namespace yolamp::data
