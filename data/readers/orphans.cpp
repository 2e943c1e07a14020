#include "data/readers/orphans.h"

#include <set>
#include <unordered_set>

#include "common/folders.h"
#include "common/text.h"
#include "data/images/names.h"
#include "data/readers/class_names.h"
#include "data/readers/label_places.h"
#include "data/readers/layouts/split_names.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

// Whether a file among the labels is something else, such as a README, a list of images or a catalogue.
bool is_no_label(const fs::path& file, const LabelFormat& format) {
  if (format.extension != yolo_format.extension) return format_of(file) != &format;
  const std::string stem = lower_case(file.stem().string());
  return is_names_file(file) || stem.starts_with("readme") || stem.starts_with("licen") || stem == "trainval" ||
         (!split_named(stem).empty() && stem.find_first_of("0123456789") == std::string::npos);
}

void add_orphans(const fs::path& labels, const fs::path& images, const LabelFormat& format, int depth,
                 std::vector<fs::path>& orphans) {
  constexpr int kMostDepth = 8;
  const std::vector<fs::path> files = entries_of(labels);
  if (files.empty()) return;
  std::unordered_set<std::string> stems;
  for (const fs::path& entry : entries_of(images)) {
    if (is_image_name(entry) || is_unread_image_name(entry)) stems.insert(entry.stem().string());
  }
  for (const fs::path& entry : files) {
    if (lower_case(entry.extension().string()) == format.extension) {
      if (!stems.contains(entry.stem().string()) && !is_no_label(entry, format)) orphans.push_back(entry);
    } else if (labels != images && depth < kMostDepth && is_folder(entry) && !is_present(images / entry.filename())) {
      add_orphans(entry, images / entry.filename(), format, depth + 1, orphans);
    }
  }
}

}  // namespace

std::vector<fs::path> orphans_of(const fs::path& images, const LabelFormat& format) {
  std::vector<fs::path> orphans;
  for (const fs::path& place : label_places(images / "image", format))
    add_orphans(place.parent_path(), images, format, 0, orphans);
  return orphans;
}

void warn_of_labels_left(const fs::path& images, std::string_view split, Diagnostics& diagnostics) {
  std::set<fs::path> seen;
  for (const LabelFormat* format : image_label_formats()) {
    for (const fs::path& orphan : orphans_of(images, *format)) {
      if (seen.insert(orphan).second) diagnostics.warn(split, kOrphan, orphan);
    }
  }
}

}  // namespace yolamp::data
