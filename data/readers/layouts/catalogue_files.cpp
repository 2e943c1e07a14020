#include "data/readers/layouts/catalogue_files.h"

#include <algorithm>
#include <array>
#include <functional>

#include "common/files.h"
#include "common/folders.h"
#include "common/text.h"
#include "data/coco_writer.h"
#include "data/readers/class_names.h"
#include "data/readers/layouts/split_names.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kRoboflowName = "_annotations.coco.json";
constexpr std::string_view kCocoPrefix = "instances_";
constexpr std::string_view kKeypointsPrefix = "person_keypoints_";

// "val2017" for annotations/instances_val2017.json, and "valid" for valid/_annotations.coco.json.
std::string subset_of(const fs::path& file) {
  if (file.filename() == kRoboflowName) return file.parent_path().filename().string();
  const std::string stem = file.stem().string();
  return stem.starts_with(kCocoPrefix) ? stem.substr(kCocoPrefix.size()) : stem;
}

std::string split_word_of(const fs::path& file) {
  std::string word = split_word_in(file.stem().string());
  return word.empty() ? subset_of(file) : word;
}

std::string year_of(const fs::path& file) {
  const std::string subset = subset_of(file);
  return subset.substr(subset.find_last_not_of("0123456789") + 1);
}

// The root folder of the data set that `file` belongs to.
fs::path root_of(const fs::path& file) {
  const fs::path folder = file.parent_path();
  const bool nested = lower_case(folder.filename().string()) == "annotations" ||
                      (file.filename() == kRoboflowName && !split_of_catalogue(file).empty());
  return nested ? folder.parent_path() : folder;
}

// More files than this are one for each image, and opening them all would be slow.
constexpr size_t kMostOpened = 64;

// What `check-data --save-json` wrote must never hide the labels that it came from, which may be corrected later.
bool is_saved_copy(const fs::path& file) { return start_of(file).starts_with(kSavedLabelsHeading); }

// The files that are named like a catalogue in a folder and in its annotations/.
std::vector<fs::path> candidates_in(const fs::path& root) {
  std::vector<fs::path> files;
  for (const fs::path& folder : {root, child_named(root, "annotations")}) {
    if (folder.empty()) continue;
    for (fs::path& entry : entries_of(folder)) {
      if (is_catalogue_name(entry) && !is_folder(entry)) files.push_back(std::move(entry));
    }
  }
  return files;
}

std::vector<fs::path> usual_files_of(const fs::path& root, std::string_view extension, TaskKind task) {
  std::vector<fs::path> files = candidates_in(root);
  for (const fs::path& entry : entries_of(root)) {
    if (!split_named(entry.filename().string()).empty() && is_present(entry / kRoboflowName))
      files.push_back(entry / kRoboflowName);
  }
  std::erase_if(files, [&](const fs::path& file) { return !has_extension(file, std::array{extension}); });
  const auto has_keypoints = [](const fs::path& file) {
    return file.filename().string().starts_with(kKeypointsPrefix);
  };
  if (task == TaskKind::pose && std::ranges::any_of(files, has_keypoints))
    std::erase_if(files, std::not_fn(has_keypoints));
  return files;
}

// `files` are sorted, so the latest year's file wins.
CatalogueFiles assign_by_name(const std::vector<fs::path>& files, const LabelFormat* format, TaskKind task) {
  std::vector<std::string> subsets(files.size());
  std::ranges::transform(files, subsets.begin(), subset_of);
  for (std::string& subset : subsets) {
    if (task == TaskKind::pose && subset.starts_with(kKeypointsPrefix)) subset.erase(0, kKeypointsPrefix.size());
  }
  const std::vector<std::string> splits = splits_among(subsets);
  CatalogueFiles found;
  for (size_t i = 0; i < files.size(); ++i) {
    if (splits[i].empty()) {
      if (files[i].filename().string().starts_with(kCocoPrefix)) found.unused.push_back(files[i]);
    } else if (format_of(files[i]) == format) {
      if (found.splits.contains(splits[i])) found.unused.push_back(found.splits[splits[i]]);
      found.splits[splits[i]] = files[i];
    }
  }
  return found;
}

// Whether the JSON only accompanies labels of another format, like the notes.json that Label Studio puts beside YOLO
// labels.
bool is_side_file(const fs::path& json, const fs::path& folder) {
  constexpr uintmax_t kLargest = 1 << 20;
  if (!is_present(json) || size_of_file(json, ErrorKind::data) > kLargest ||
      read_text(json, ErrorKind::data).find("file_name") != std::string::npos)
    return false;
  return std::ranges::any_of(entries_of(folder), [](const fs::path& entry) {
    const std::string name = lower_case(entry.filename().string());
    return is_names_file(entry) || name == "labels" || name == "jpegimages" || name.ends_with(".xml") ||
           name.ends_with(".data") || name.ends_with(".ndjson");
  });
}

bool is_surely_catalogue(const fs::path& file) {
  const LabelFormat* format = format_of(file);
  if (format == nullptr || format->parse_catalogue == nullptr) return false;
  if (format != &coco_format) return true;
  const std::string start = start_of(file);
  return start.starts_with(kSavedLabelsHeading) || start.find(R"("file_name")") != std::string::npos ||
         start.find(R"("image_id")") != std::string::npos;
}

std::vector<fs::path> catalogues_in(const fs::path& folder) {
  std::vector<fs::path> files = candidates_in(folder);
  if (files.size() > kMostOpened) return {};
  std::erase_if(files, [](const fs::path& file) { return !is_surely_catalogue(file); });
  return files;
}

}  // namespace

std::string split_of_catalogue(const fs::path& file) { return split_named(subset_of(file)); }

CatalogueFiles find_coco_files(const fs::path& folder, TaskKind task) {
  const fs::path root = tidy(fs::absolute(folder));
  std::vector<fs::path> files = usual_files_of(root, coco_format.extension, task);
  if (files.size() <= kMostOpened) std::erase_if(files, is_saved_copy);
  CatalogueFiles found = assign_by_name(files, &coco_format, task);
  const bool alone = files.size() == 1 && (found.splits.empty() || files.front() == root / kRoboflowName);
  if (!alone) return found.splits.empty() ? CatalogueFiles() : found;
  if (format_of(files.front()) != &coco_format || is_side_file(files.front(), root)) return {};
  return {.single = files.front()};
}

CatalogueFiles find_other_catalogues(const fs::path& folder) {
  const fs::path root = tidy(fs::absolute(folder));
  std::vector<fs::path> files = catalogues_in(root);
  std::vector<std::string> names(files.size());
  std::ranges::transform(files, names.begin(), split_word_of);
  for (const fs::path& entry : entries_of(root)) {
    if (split_named(entry.filename().string()).empty()) continue;
    std::ranges::move(catalogues_in(entry), std::back_inserter(files));
    names.resize(files.size(), entry.filename().string());
  }
  const bool has_original = !std::ranges::all_of(files, is_saved_copy);
  for (auto i = std::ssize(files) - 1; has_original && i >= 0; --i) {
    if (!is_saved_copy(files[i])) continue;
    files.erase(files.begin() + i);
    names.erase(names.begin() + i);
  }
  if (files.size() == 1) return {.single = files.front()};
  const std::vector<std::string> splits = splits_among(names);
  CatalogueFiles found;
  for (size_t i = 0; i < files.size(); ++i) {
    if (splits[i].empty()) {
      found.unused.push_back(files[i]);
    } else if (!found.splits.emplace(splits[i], files[i]).second) {
      return {.unused = files};
    }
  }
  return found;
}

CatalogueFiles with_neighbours(const fs::path& file, TaskKind task) {
  const fs::path whole = tidy(fs::absolute(file));
  std::vector<fs::path> files = usual_files_of(root_of(whole), lower_case(file.extension().string()), task);
  std::erase_if(files, [&](const fs::path& other) { return year_of(other) != year_of(whole); });
  CatalogueFiles found{assign_by_name(files, format_of(file), task).splits, file};
  std::erase_if(found.splits, [&](const auto& entry) { return entry.second == whole; });
  return found;
}

CatalogueSource catalogue_source(const fs::path& file, const fs::path& root) {
  const fs::path whole = tidy(fs::absolute(file));
  const fs::path base = root.empty() ? root_of(whole) : tidy(fs::absolute(root));
  const std::string subset = subset_of(whole);
  std::vector<fs::path> places{base / subset, base / "images" / subset, base / subset / "images"};
  if (root.empty()) places.push_back(whole.parent_path());
  places.insert(places.end(), {base / "images", base / "data", base});
  std::ranges::move(split_folders_in(base, split_named(split_word_of(whole))), std::back_inserter(places));
  if (subset.starts_with(kKeypointsPrefix)) places.push_back(base / "images" / subset.substr(kKeypointsPrefix.size()));
  CatalogueSource source{.file = file, .root = base, .advice = "Give their folder as --data-root."};
  for (const fs::path& place : places) {
    if (std::ranges::count(source.image_folders, place) == 0) source.image_folders.push_back(place);
  }
  return source;
}

}  // namespace yolamp::data
