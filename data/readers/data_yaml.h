#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/yaml.h"
#include "data/readers/coco_layout.h"

namespace yolamp {

// The names of the YAML files in a folder, sorted.
std::vector<std::string> yaml_files_in(const std::filesystem::path& folder);

// The file that names a data set's classes and says where its splits are.
class DataYaml {
 public:
  // `data` is the file or its folder. `root`, unless empty, overrides its `path:`.
  DataYaml(const std::string& data, const std::string& root);

  const std::filesystem::path& file() const { return file_; }
  bool has_names() const { return yaml_.find("names") != nullptr; }
  std::vector<std::string> names() const;
  // Empty unless the split is a .json file or {images, annotations}.
  std::optional<CocoSource> coco(std::string_view split) const;
  // The images of "train", "val" or "test", sorted. There is at least one.
  std::vector<std::filesystem::path> images(std::string_view split) const;

 private:
  const Yaml* find_split(std::string_view split) const;
  void choose_root();
  std::filesystem::path locate(const Yaml& entry, std::string_view split) const;

  std::filesystem::path file_;
  Yaml yaml_;
  std::vector<std::filesystem::path> roots_;  // where relative paths may start; just one, if any split was found
};

}  // namespace yolamp
