#include "data/readers/coco_layout.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "data/readers/paths.h"

namespace yolamp {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kRoboflowName = "_annotations.coco.json";

std::vector<fs::path> json_files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (is_json_name(entry.path())) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

// "val2017" for annotations/instances_val2017.json, and "valid" for valid/_annotations.coco.json.
std::string subset_of(const fs::path& file) {
  constexpr std::string_view kPrefix = "instances_";
  if (file.filename() == kRoboflowName) return file.parent_path().filename().string();
  const std::string stem = file.stem().string();
  return stem.starts_with(kPrefix) ? stem.substr(kPrefix.size()) : stem;
}

// "train", "val", "test" or empty.
std::string split_of(const fs::path& file) {
  std::string name = lower_case(subset_of(file));
  name.erase(name.find_last_not_of("0123456789") + 1);
  if (name == "valid" || name == "validation") return "val";
  return name == "train" || name == "val" || name == "test" ? name : "";
}

// Of the data set that `file` belongs to.
fs::path root_of(const fs::path& file) {
  const fs::path folder = file.parent_path();
  const bool nested = lower_case(folder.filename().string()) == "annotations" ||
                      (file.filename() == kRoboflowName && !split_of(file).empty());
  return nested ? folder.parent_path() : folder;
}

std::vector<fs::path> json_files_of(const fs::path& root) {
  std::vector<fs::path> files = json_files_in(root);
  std::ranges::copy(json_files_in(root / "annotations"), std::back_inserter(files));
  for (const char* folder : {"train", "val", "valid", "validation", "test"}) {
    if (is_present(root / folder / kRoboflowName)) files.push_back(root / folder / kRoboflowName);
  }
  return files;
}

}  // namespace

bool is_json_name(const fs::path& path) {
  return !path.filename().string().starts_with('.') && lower_case(path.extension().string()) == ".json";
}

CocoSource coco_source(const fs::path& annotations, const fs::path& root) {
  const fs::path file = tidy(fs::absolute(annotations));
  const fs::path base = root.empty() ? root_of(file) : tidy(fs::absolute(root));
  const std::string subset = subset_of(file);
  std::vector<fs::path> places{base / subset, base / "images" / subset, base / subset / "images"};
  if (root.empty()) places.push_back(file.parent_path());
  places.insert(places.end(), {base / "images", base / "data", base});
  CocoSource source{annotations};
  for (const fs::path& place : places) {
    if (std::ranges::count(source.image_folders, place) == 0) source.image_folders.push_back(place);
  }
  return source;
}

std::optional<CocoLayout> CocoLayout::find(const fs::path& data) {
  const bool named = !is_folder(data);
  if (named && !(is_json_name(data) && is_present(data))) return std::nullopt;
  const fs::path whole = tidy(fs::absolute(data));
  const std::vector<fs::path> files = json_files_of(named ? root_of(whole) : whole);
  CocoLayout layout;
  layout.data_ = data;
  // The last wins, which is the latest year's; but a file that was named goes with the others of its own year.
  const auto year = [](const fs::path& file) {
    const std::string subset = subset_of(file);
    return subset.substr(subset.find_last_not_of("0123456789") + 1);
  };
  for (const fs::path& file : files) {
    if (!split_of(file).empty() && (!named || (file != whole && year(file) == year(whole))))
      layout.splits_[split_of(file)] = file;
  }
  if (named) {
    layout.single_ = data;
  } else if (files.size() == 1 && (layout.splits_.empty() || files.front() == whole / kRoboflowName)) {
    layout.single_ = files.front();
    layout.splits_.clear();
  }
  if (layout.single_.empty() && layout.splits_.empty()) return std::nullopt;
  return layout;
}

fs::path CocoLayout::file(std::string_view split, bool first) const {
  if (first && !single_.empty()) return single_;
  if (const auto found = splits_.find(split); found != splits_.end()) return found->second;
  std::vector<std::string> others;
  others.reserve(splits_.size());
  for (const auto& [name, path] : splits_) others.push_back(name);
  fail(ErrorKind::data,
       "{0}: there is no '{1}' split{2}: no annotations/instances_{1}*.json, and no {1}/{3}. To name the splits, write "
       "a "
       "data YAML with lines such as '{1}: {{images: FOLDER, annotations: FILE.json}}'.",
       data_.string(), split, single_.empty() ? ", only " + join(others, " and ") : " to go with it", kRoboflowName);
}

}  // namespace yolamp
