#include "data/readers/layouts/data_yaml.h"

#include <algorithm>
#include <array>

#include "common/folders.h"
#include "common/text.h"
#include "data/readers/class_names.h"
#include "data/readers/layouts/catalogue_files.h"
#include "data/readers/layouts/image_lists.h"
#include "data/readers/layouts/split_names.h"
#include "data/readers/layouts/yaml_keys.h"
#include "data/readers/orphans.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

// Roboflow writes ../train/images for a folder that lies beside the YAML.
std::vector<fs::path> places_for(const Yaml& entry, const fs::path& root) {
  const fs::path path = typed_path(entry.text());
  std::vector<fs::path> places{tidy(root / path)};
  if (path.string().starts_with("../")) places.push_back(tidy(root / path.string().substr(3)));
  return places;
}

// Finds a path from another machine without its first folders, in any case. A split's name near its end is never
// dropped, since valid/images would otherwise become all the images, but it may be spelt another way.
fs::path find_moved(const fs::path& root, const std::string& text) {
  const fs::path path = tidy(typed_path(text).lexically_normal());
  const std::vector<fs::path> names(path.begin(), path.end());
  const bool absolute = path.is_absolute() || text.find(':') == 1;
  size_t most_dropped = absolute ? names.size() - 1 : 0;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string name = names[i].stem().string();
    if (!split_named(name).empty() && names.size() - i <= (is_rare_split_name(name) ? 2 : 3)) most_dropped = i;
  }
  for (size_t dropped = 0; dropped <= most_dropped && dropped < names.size(); ++dropped) {
    if (names[dropped] == "/" || names[dropped] == "..") continue;
    fs::path tail;
    for (size_t i = dropped; i < names.size(); ++i) tail /= names[i];
    if (fs::path found = find_in_any_case(root, tail); !found.empty()) return found;
  }
  const bool names_split = most_dropped + 1 == names.size() || lower_case(path.filename().string()) == "images";
  if (!absolute || !names_split) return {};
  const std::vector<fs::path> others = split_folders_in(root, split_named(names[most_dropped].string()));
  return others.empty() ? fs::path() : others.front();
}

// A key such as `eval: true` or `train_split: 0.8` names no split.
bool may_name_places(const Yaml& value) {
  if (!value.is_scalar()) return value.is_map() ? value.find("annotations") != nullptr : true;
  const std::string text = lower_case(value.text());
  return !parse_number(text) && text != "true" && text != "false";
}

}  // namespace

DataYaml::DataYaml(fs::path file, const DatasetOptions& options, Diagnostics& diagnostics)
    : file_(std::move(file)), yaml_(Yaml::load(file_, ErrorKind::data)) {
  if (!yaml_.is_map()) yaml_.fail("this is not a data YAML, which has the keys 'train', 'val' and 'names'.");
  reason = "the data YAML " + file_.filename().string();
  find_splits();
  if (options.root.empty()) {
    choose_root(diagnostics);
  } else {
    roots_ = {fs::absolute(options.root)};
  }
  drop_rare_keys_without_place();
  std::vector<const Yaml*> values;
  values.reserve(splits_.size());
  for (const auto& [split, value] : splits_) values.push_back(value);
  warn_of_ignored_keys(yaml_, values, root(), options, diagnostics);
  drop_empty_val(diagnostics);
}

void DataYaml::find_splits() {
  std::vector<std::string> keys;
  for (const Yaml& key : yaml_.keys()) {
    const Yaml* value = yaml_.find(key.text());
    const bool empty =
        value == nullptr || one_or_many(*value).empty() || (value->is_scalar() && trim(value->text()).empty());
    if (!empty && (std::ranges::count(kSplits, key.text()) > 0 || may_name_places(*value))) keys.push_back(key.text());
  }
  for (const std::string_view split : kSplits) {
    if (const std::optional<size_t> key = find_split_among(keys, split)) splits_.emplace(split, yaml_.find(keys[*key]));
  }
}

// A line such as `eval: coco` names a metric.
void DataYaml::drop_rare_keys_without_place() {
  for (const Yaml& key : yaml_.keys()) {
    const Yaml* value = yaml_.find(key.text());
    if (value != nullptr && is_rare_split_name(key.text()) && value->is_scalar() &&
        value->text().find_first_of("/\\.") == std::string::npos && find_place(*value).empty())
      std::erase_if(splits_, [&](const auto& split) { return split.second == value; });
  }
}

bool DataYaml::has_only_classes() const {
  const auto is_given = [&](const char* key) { return yaml_.find(key) != nullptr; };
  if (!splits_.empty() ||
      std::ranges::none_of(std::array{"names", "nc", "kpt_shape", "kpt_names", "flip_idx"}, is_given))
    return false;
  refuse_misspelt("train");
  return true;
}

void DataYaml::take_splits_from(std::unique_ptr<Layout> layout) {
  found_ = std::move(layout);
  reason = fmt::format("the classes of {}, which names no split, and {}", file_.filename().string(), found_->reason);
}

const fs::path& DataYaml::root() const {
  const auto found = std::ranges::find_if(roots_, is_folder);
  return found != roots_.end() ? *found : roots_.back();
}

void DataYaml::refuse_misspelt(std::string_view split) const {
  const std::vector<std::string> wanted{std::string(split)};
  for (const Yaml& key : yaml_.keys()) {
    const std::string hint = split_named(key.text()).empty() ? did_you_mean(key.text(), wanted) : "";
    if (!hint.empty()) key.fail("there is no '{}' split, but there is '{}'.{}", split, key.text(), hint);
  }
}

bool DataYaml::holds_out() const {
  if (found_) return found_->holds_out();
  if (!Layout::holds_out()) return false;
  refuse_misspelt("val");
  return true;
}

// All splits share one root, so that none is taken from a neighbouring data set.
void DataYaml::choose_root(Diagnostics& diagnostics) {
  const fs::path folder = tidy(fs::absolute(file_).parent_path());
  const Yaml* path = yaml_.find("path");
  if (path != nullptr) roots_ = {folder / typed_path(path->text()), folder.parent_path() / typed_path(path->text())};
  const size_t as_written = roots_.size();
  roots_.push_back(folder);
  if (const fs::path moved = path != nullptr ? find_tail(folder, typed_path(path->text())) : ""; !moved.empty())
    roots_.push_back(moved);

  const auto holds_a_split = [&](const fs::path& root) {
    for (const auto& [split, value] : splits_) {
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
  if (path != nullptr && found >= roots_.begin() + static_cast<ptrdiff_t>(as_written)) {
    diagnostics.warnings.push_back(
        problem_at(*path, fmt::format("the data set is not at '{}', so {} is used.", path->text(),
                                      *found == folder ? "the YAML's own folder" : found->string())));
  }
  roots_ = {*found};
}

void DataYaml::drop_empty_val(Diagnostics& diagnostics) {
  if (!has("val") || !has("train") || is_catalogue("val")) return;
  const Yaml& value = *splits_.at("val");
  const auto is_empty = [&](const Yaml& entry) { return entry.is_scalar() && is_empty_place(find_place(entry)); };
  if (!std::ranges::all_of(one_or_many(value), is_empty)) return;
  diagnostics.warnings.push_back(problem_at(value, std::string(kEmptyValMessage)));
  for (const Yaml& entry : one_or_many(value)) warn_of_labels_left(find_place(entry), "val", diagnostics);
  splits_.erase("val");
}

Classes DataYaml::listed_classes(const Yaml& given, Diagnostics& diagnostics) const {
  if (given.is_scalar() && fs::path(given.text()).has_extension())
    return read_names_file(locate(given, "names file", diagnostics), diagnostics);
  std::vector<std::string> names = read_names(given);
  for (size_t id = 0; id < names.size(); ++id) {
    if (!trim(names[id]).empty()) continue;
    names[id] = fmt::format("class{}", id);
    diagnostics.warnings.push_back(
        problem_at(given, fmt::format("class {} has an empty name, so it is called {}.", id, names[id])));
  }
  return {std::move(names), file_.filename().string()};
}

Classes DataYaml::classes(std::string_view first, Diagnostics& diagnostics) const {
  Classes classes = named_classes(first, diagnostics);
  classes.keypoints = read_keypoint_shape(yaml_);
  classes.root = root();
  return classes;
}

ImageSettings DataYaml::image_settings() const { return read_image_settings(yaml_); }

StatedKeypoints DataYaml::stated_keypoints(std::span<const std::string> class_names) const {
  return read_stated_keypoints(yaml_, class_names);
}

Classes DataYaml::named_classes(std::string_view first, Diagnostics& diagnostics) const {
  const Yaml* given = yaml_.find("names");
  if (given == nullptr && (found_ ? find_source(*found_, first).catalogue.has_value() : is_catalogue(first))) return {};
  const Yaml* count = yaml_.find("nc");
  if (count != nullptr && (count->integer() < 1 || count->integer() > kMostClasses)) {
    count->fail("nc is {}, but must be from 1 to {}.", count->integer(), with_commas(kMostClasses));
  }
  if (given == nullptr) {
    std::optional<Classes> found = find_classes(*this, root(), diagnostics);
    if (found && (count == nullptr || count->integer() == std::ssize(found->names))) return *found;
    if (count != nullptr) return numbered_classes(count->integer(), file_, diagnostics);
    if (found_) return numbered_classes(count_yolo_classes(*this, read_keypoint_shape(yaml_)), file_, diagnostics);
  }
  Classes classes = listed_classes(yaml_.at("names"), diagnostics);
  if (count != nullptr && count->integer() != std::ssize(classes.names)) {
    diagnostics.blockers.add(
        problem_at(*count, fmt::format("nc is {}, but 'names' has {}. Correct one of them, or remove nc.",
                                       count->integer(), classes.names.size())));
  }
  return classes;
}

fs::path DataYaml::find_place(const Yaml& entry) const {
  if (trim(entry.text()).empty()) return {};
  for (const fs::path& root : roots_) {
    for (const fs::path& place : places_for(entry, root)) {
      if (is_present(place)) return place;
    }
  }
  return find_moved(root(), entry.text());
}

fs::path DataYaml::locate(const Yaml& entry, std::string_view what, Diagnostics& diagnostics) const {
  if (trim(entry.text()).empty()) entry.fail("this entry of the {} is empty. Name a folder, or remove it.", what);
  std::vector<std::string> tried;
  for (const fs::path& root : roots_) {
    for (const fs::path& place : places_for(entry, root)) {
      if (std::ranges::count(tried, place.string()) == 0) tried.push_back(place.string());
    }
  }
  fs::path place = find_place(entry);
  if (place.empty()) {
    entry.fail(
        "cannot find the {} '{}'. Tried:\n  {}\nCorrect the path, or give the folder that holds the splits as "
        "--data-root.",
        what, entry.text(), join(tried, "\n  "));
  }
  if (std::ranges::count(tried, place.string()) == 0) {
    diagnostics.warnings.push_back(problem_at(
        entry, fmt::format("there is no '{}' on this machine, so {} is used.", entry.text(), place.string())));
  }
  return place;
}

bool DataYaml::is_catalogue(std::string_view split) const {
  const auto value = splits_.find(split);
  return value != splits_.end() && std::ranges::any_of(one_or_many(*value->second), [](const Yaml& entry) {
           return entry.is_map() || (entry.is_scalar() && is_catalogue_name(entry.text()));
         });
}

CatalogueSource DataYaml::catalogue(std::string_view split, Diagnostics& diagnostics) const {
  const Yaml& value = *splits_.find(split)->second;
  if (one_or_many(value).size() > 1)
    value.fail("a split in a file such as a COCO JSON is one file, since the ids of several would clash. Merge them.");
  const Yaml& entry = one_or_many(value).front();
  if (entry.is_map()) entry.allow_only(std::vector<std::string>{"images", "annotations"});
  const Yaml& file = entry.is_map() ? entry.at("annotations") : entry;
  CatalogueSource source = catalogue_source(locate(file, fmt::format("{} annotations", split), diagnostics));
  source.advice = fmt::format("Name their folder in {}: '{}: {{images: FOLDER, annotations: {}}}'.",
                              file_.filename().string(), split, file.text());
  if (const Yaml* folder = entry.is_map() ? entry.find("images") : nullptr) {
    source.root = locate(*folder, fmt::format("{} images", split), diagnostics);
    source.image_folders = {source.root};
  }
  return source;
}

SplitSource DataYaml::source(std::string_view split, Diagnostics& diagnostics) const {
  if (found_) return found_->source(split, diagnostics);
  if (!has(split)) {
    refuse_misspelt(split);
    yaml_.fail("there is no '{0}' split. Add a line such as '{0}: images/{0}'.", split);
  }
  if (is_catalogue(split)) return {catalogue(split, diagnostics)};
  std::vector<fs::path> places;
  for (const Yaml& entry : one_or_many(*splits_.find(split)->second))
    places.push_back(locate(entry, fmt::format("{} images", split), diagnostics));
  return {.images = images_of_split(places, root(), split, splits_.find(split)->second->where(), diagnostics)};
}

}  // namespace yolamp::data
