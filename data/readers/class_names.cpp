#include "data/readers/class_names.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

#include "common/files.h"
#include "common/text.h"
#include "data/readers/class_lists.h"
#include "data/readers/label_places.h"
#include "data/readers/layouts/split_names.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

// These are in order of preference. Any other *.names file comes after them.
constexpr auto kNamesFiles = std::to_array<std::string_view>(
    {"classes.txt", "obj.names", "_darknet.labels", "labels.txt", "label_list.txt", "predefined_classes.txt"});

size_t rank_of(const fs::path& file) {
  const std::string name = lower_case(file.filename().string());
  const size_t rank = std::ranges::find(kNamesFiles, name) - kNamesFiles.begin();
  return rank < kNamesFiles.size() || name.ends_with(".names") ? rank : std::string::npos;
}

fs::path names_file_near(const fs::path& image, const fs::path& root) {
  for (const fs::path& place : label_places(image, yolo_format)) {
    for (const fs::path& folder : {place.parent_path(), place.parent_path().parent_path()}) {
      // Outside the data set's folder, only a folder called labels is searched.
      const bool above = folder.lexically_relative(root).native().starts_with("..");
      fs::path file = above && folder.filename() != "labels" ? fs::path() : names_file_in(folder);
      if (!file.empty()) return file;
    }
  }
  return {};
}

// labelImg writes a list for each folder, of the classes that it has met so far.
void add_classes_of_other_lists(std::span<const fs::path> images, Classes& classes) {
  for (const OwnClassList& list : own_class_lists(images, classes)) {
    for (const int id : list.used_ids) {
      if (id < std::ssize(list.names) && std::ranges::count(classes.names, list.names[id]) == 0)
        classes.names.push_back(list.names[id]);
    }
  }
}

Classes without_labelme_areas(Classes classes, const Layout& layout) {
  const auto areas = std::ranges::count_if(classes.names, is_labelme_area);
  if (areas > 0 && areas < std::ssize(classes.names) && format_of_labels(all_images(layout)) == &labelme_format)
    std::erase_if(classes.names, is_labelme_area);
  return classes;
}

}  // namespace

std::vector<fs::path> all_images(const Layout& layout) {
  std::vector<fs::path> images;
  for (const std::string_view split : kSplits)
    std::ranges::move(find_source(layout, split).images, std::back_inserter(images));
  return images;
}

bool is_names_file(const fs::path& file) { return rank_of(file) != std::string::npos; }

fs::path names_file_in(const fs::path& folder) {
  const std::vector<fs::path> entries = entries_of(folder);
  const auto best = std::ranges::min_element(entries, {}, rank_of);
  return best != entries.end() && is_names_file(*best) ? *best : fs::path();
}

Classes read_names_file(const fs::path& file, Diagnostics& diagnostics) {
  const std::string text = read_text(file, ErrorKind::data);
  Classes classes{.file = file.filename().string()};
  int line = 0;
  int blank = 0;  // the first blank line after a name; -1 once it has been reported
  for (const std::string_view row : split(text, '\n')) {
    ++line;
    const std::string_view name = trim_spaces(row);
    if (name.empty() && blank == 0 && !classes.names.empty()) blank = line;
    if (name.empty()) continue;
    if (blank > 0) {
      diagnostics.warnings.push_back(
          {file.string(), blank, "blank lines between the names are not counted as classes."});
      blank = -1;
    }
    classes.names.emplace_back(name);
  }
  if (classes.names.empty() || std::ssize(classes.names) > kMostClasses) {
    fail(ErrorKind::data, "{}: this has {} names, but must have from 1 to {}: one class on each line.", file.string(),
         classes.names.size(), with_commas(kMostClasses));
  }
  return classes;
}

Classes numbered_classes(int count, const fs::path& file, Diagnostics& diagnostics) {
  diagnostics.warnings.push_back(
      {file.string(), 0,
       "there are no 'names' and no classes.txt, so the classes are called class0, class1 and so on."});
  Classes classes{.file = file.filename().string()};
  for (int id = 0; id < count; ++id) classes.names.push_back(fmt::format("class{}", id));
  return classes;
}

std::optional<Classes> find_classes(const Layout& layout, const fs::path& root, Diagnostics& diagnostics) {
  if (const fs::path file = names_file_in(root); !file.empty())
    return without_labelme_areas(read_names_file(file, diagnostics), layout);
  const std::vector<fs::path> images = all_images(layout);
  if (images.empty()) return std::nullopt;
  if (const fs::path file = names_file_near(images.front(), root); !file.empty()) {
    Classes classes = read_names_file(file, diagnostics);
    classes.file = file.lexically_relative(root).string();
    classes.stated = false;
    classes.root = root;
    add_classes_of_other_lists(images, classes);
    return without_labelme_areas(std::move(classes), layout);
  }
  const LabelFormat* format = any_has_label(images, voc_format) ? &voc_format : format_of_labels(images);
  if (format == nullptr || format->class_names == nullptr) return std::nullopt;
  std::set<std::string> names;
  std::mutex mutex;
  for_each_label(images, *format, [&](const std::string& text) {
    const std::vector<std::string> found = format->class_names(text);
    const std::scoped_lock lock(mutex);
    names.insert(found.begin(), found.end());
  });
  // A placeholder lets the caller read the files, and so report what is wrong with them.
  if (names.empty()) names = {"class0"};
  return Classes{{names.begin(), names.end()}, fmt::format("the {} labels", format->extension), format};
}

int count_yolo_classes(const Layout& layout, KeypointShape keypoints) {
  const LabelRules rules{.classes = kMostClasses, .keypoints = keypoints};
  int count = 1;
  std::mutex mutex;
  for_each_label(all_images(layout), yolo_format, [&](const std::string& text) {
    const LabelFile labels = yolo_format.parse_labels(text, {{}, 1, 1, rules});
    const std::scoped_lock lock(mutex);
    for (const Annotation& annotation : labels.annotations) count = std::max(count, annotation.class_id + 1);
  });
  return count;
}

}  // namespace yolamp::data
