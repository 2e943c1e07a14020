#include "data/readers/data_yaml.h"

#include <algorithm>
#include <span>

#include "common/log.h"
#include "common/text.h"
#include "data/dataset.h"
#include "data/readers/paths.h"

namespace yolamp {
namespace fs = std::filesystem;
namespace {

constexpr int kMostClasses = 100'000;

fs::path find_yaml(const fs::path& data) {
  if (!is_present(data)) {
    std::vector<std::string> near{std::string(kShapesDataset)};
    for (std::string& name : yaml_files_in(data.has_parent_path() ? data.parent_path() : ".")) {
      near.push_back(std::move(name));
    }
    fail(ErrorKind::data,
         "{}: there is no such file or folder. --data takes a data YAML, a COCO JSON, their folder, or '{}'.{}",
         data.string(), kShapesDataset, did_you_mean(data.filename().string(), near));
  }
  if (!is_folder(data)) return data;
  const std::vector<std::string> names = yaml_files_in(data);
  if (std::ranges::count(names, "data.yaml") != 0) return data / "data.yaml";
  if (names.size() == 1) return data / names.front();
  if (names.empty()) {
    fail(ErrorKind::data,
         "{}: this folder has no data.yaml, and no COCO JSON in a known layout. Give the JSON to --data, or write a "
         "data.yaml with the keys 'train', 'val' and 'names'.",
         data.string());
  }
  fail(ErrorKind::data, "{}: this folder has no data.yaml, but has {}. Give one of them to --data.", data.string(),
       join(names));
}

std::span<const Yaml> one_or_many(const Yaml& value) {
  return value.is_list() ? std::span(value.items()) : std::span(&value, 1);
}

// Roboflow writes ../train/images for a folder that lies beside the YAML.
std::vector<fs::path> places_for(const Yaml& entry, const fs::path& root) {
  const fs::path path = typed_path(entry.text());
  std::vector<fs::path> places{tidy(root / path)};
  if (path.string().starts_with("../")) places.push_back(tidy(root / path.string().substr(3)));
  return places;
}

std::vector<std::string> names_from_map(const Yaml& map) {
  std::vector<std::string> names(map.keys().size());
  std::vector<bool> named(names.size());
  for (const Yaml& key : map.keys()) {
    const int id = key.integer();
    if (id < 0 || id >= std::ssize(names) || named[id]) {
      key.fail("class {} does not fit: the ids of {} names must be 0 to {}, each once.", id, names.size(),
               names.size() - 1);
    }
    names[id] = map.at(key.text()).text();
    named[id] = true;
  }
  return names;
}

}  // namespace

std::vector<std::string> yaml_files_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    const std::string extension = lower_case(entry.path().extension().string());
    if (!name.starts_with('.') && (extension == ".yaml" || extension == ".yml")) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

DataYaml::DataYaml(const std::string& data, const std::string& root)
    : file_(find_yaml(data)), yaml_(Yaml::load(file_, ErrorKind::data)) {
  if (!yaml_.is_map()) yaml_.fail("this is not a data YAML, which has the keys 'train', 'val' and 'names'.");
  if (root.empty()) {
    choose_root();
  } else if (is_folder(root)) {
    roots_ = {fs::absolute(root)};
  } else {
    fail(ErrorKind::data, "--data-root {}: there is no such folder.", root);
  }
}

const Yaml* DataYaml::find_split(std::string_view split) const {
  const Yaml* value = yaml_.find(split);
  if (value == nullptr && split == "val") value = yaml_.find("valid");
  return value != nullptr && value->is_scalar() && trim(value->text()).empty() ? nullptr : value;
}

// All splits share one root, so that none is taken from a neighbouring data set.
void DataYaml::choose_root() {
  const fs::path folder = tidy(fs::absolute(file_).parent_path());
  const Yaml* path = yaml_.find("path");
  if (path != nullptr) roots_ = {folder / typed_path(path->text()), folder.parent_path() / typed_path(path->text())};
  roots_.push_back(folder);

  const auto holds_a_split = [&](const fs::path& root) {
    for (const std::string_view split : {"train", "val", "test"}) {
      const Yaml* value = find_split(split);
      if (value == nullptr) continue;
      for (const Yaml& entry : one_or_many(*value)) {
        const Yaml* place = entry.is_map() ? entry.find("annotations") : &entry;
        if (place != nullptr && place->is_scalar() && std::ranges::any_of(places_for(*place, root), is_present))
          return true;
      }
    }
    return false;
  };
  const auto found = std::ranges::find_if(roots_, holds_a_split);
  if (found == roots_.end()) return;
  if (path != nullptr && found + 1 == roots_.end()) {
    log::warn("{}: the data set is not at '{}', so the YAML's own folder is used.", path->where(), path->text());
  }
  roots_ = {*found};
}

std::vector<std::string> DataYaml::names() const {
  const Yaml* count = yaml_.find("nc");
  if (count != nullptr && (count->integer() < 1 || count->integer() > kMostClasses)) {
    count->fail("nc is {}, but must be from 1 to {}.", count->integer(), with_commas(kMostClasses));
  }
  std::vector<std::string> names;
  if (count != nullptr && yaml_.find("names") == nullptr) {
    log::warn("{}: there are no 'names', so the classes are called class0, class1 and so on.", file_.string());
    for (int id = 0; id < count->integer(); ++id) names.push_back(fmt::format("class{}", id));
    return names;
  }
  const Yaml& given = yaml_.at("names");
  if (given.is_map()) {
    names = names_from_map(given);
  } else if (given.is_list()) {
    for (const Yaml& name : given.items()) names.push_back(name.text());
  }
  if (names.empty()) given.fail("'names' must list the classes, as in names: [cat, dog].");
  if (count != nullptr && count->integer() != std::ssize(names)) {
    count->fail("nc is {}, but 'names' has {}. Correct one of them, or remove nc.", count->integer(), names.size());
  }
  for (size_t id = 0; id < names.size(); ++id) {
    if (!trim(names[id]).empty()) continue;
    names[id] = fmt::format("class{}", id);
    log::warn("{}: class {} has an empty name, so it is called {}.", given.where(), id, names[id]);
  }
  return names;
}

fs::path DataYaml::locate(const Yaml& entry, std::string_view split) const {
  if (trim(entry.text()).empty()) entry.fail("this entry of '{}' is empty. Name a folder, or remove it.", split);
  std::vector<std::string> tried;
  for (const fs::path& root : roots_) {
    for (const fs::path& place : places_for(entry, root)) {
      if (is_present(place)) return place;
      if (std::ranges::count(tried, place.string()) == 0) tried.push_back(place.string());
    }
  }
  entry.fail("cannot find the {} {} '{}'. Tried:\n  {}\nCorrect the path, or give --data-root.", split,
             is_json_name(entry.text()) ? "annotations" : "images", entry.text(), join(tried, "\n  "));
}

std::optional<CocoSource> DataYaml::coco(std::string_view split) const {
  const Yaml* value = find_split(split);
  if (value == nullptr) return std::nullopt;
  const std::span<const Yaml> entries = one_or_many(*value);
  const auto is_coco = [](const Yaml& entry) {
    return entry.is_map() || (entry.is_scalar() && is_json_name(entry.text()));
  };
  if (std::ranges::none_of(entries, is_coco)) return std::nullopt;
  if (entries.size() > 1)
    value->fail("a split in COCO JSON is one file, since the ids of several would clash. Merge them.");
  const Yaml& entry = entries.front();
  if (!entry.is_map()) return coco_source(locate(entry, split));
  entry.allow_only(std::vector<std::string>{"images", "annotations"});
  CocoSource source = coco_source(locate(entry.at("annotations"), split));
  if (const Yaml* folder = entry.find("images")) source.image_folders = {locate(*folder, split)};
  return source;
}

std::vector<fs::path> DataYaml::images(std::string_view split) const {
  const Yaml* value = find_split(split);
  if (value == nullptr || one_or_many(*value).empty()) {
    std::vector<std::string> wanted{std::string(split)};
    for (const Yaml& key : yaml_.keys()) {
      const std::string hint = key.text() == split ? "" : did_you_mean(key.text(), wanted);
      if (!hint.empty()) key.fail("there is no '{}' split, but there is '{}'.{}", split, key.text(), hint);
    }
    yaml_.fail("there is no '{0}' split. Add a line such as '{0}: images/{0}'.", split);
  }
  std::vector<fs::path> images;
  for (const Yaml& entry : one_or_many(*value)) {
    const fs::path place = locate(entry, split);
    const std::vector<fs::path> found = list_images(place, roots_.front());
    if (found.empty()) entry.fail("{} has no images (JPEG, PNG, BMP, TIFF or WebP).", place.string());
    images.insert(images.end(), found.begin(), found.end());
  }
  std::ranges::sort(images, {}, &fs::path::native);
  return images;
}

}  // namespace yolamp
