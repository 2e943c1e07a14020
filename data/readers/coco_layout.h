#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace yolamp {

// One split in COCO JSON.
struct CocoSource {
  std::filesystem::path annotations;
  std::vector<std::filesystem::path> image_folders;  // where its images may be, best first
};

bool is_json_name(const std::filesystem::path& path);

// With the usual places for the images, under `root` if that is not empty.
CocoSource coco_source(const std::filesystem::path& annotations, const std::filesystem::path& root = {});

// The splits of COCO JSON that --data names with no YAML.
class CocoLayout {
 public:
  // Empty unless `data` is a .json file, or a folder that has one where the usual layouts do.
  static std::optional<CocoLayout> find(const std::filesystem::path& data);

  // The JSON of "train", "val" or "test". A file that was named, or is alone, is the `first` split that is asked for.
  std::filesystem::path file(std::string_view split, bool first) const;

 private:
  std::filesystem::path data_;
  std::filesystem::path single_;
  std::map<std::string, std::filesystem::path, std::less<>> splits_;
};

}  // namespace yolamp
