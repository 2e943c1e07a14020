#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace yolamp::inference {

// An image or a video. `picture` and `stem` are relative to the results folder, and unique among the sources.
struct Source {
  std::filesystem::path path;
  std::filesystem::path picture;  // the name of its copy with the boxes
  std::string stem;               // what the names of its label files and crops start with
  bool is_video = false;
};

// Where earlier runs have put their results: in `folder`, and in its numbered siblings such as exp2 or predict-2.
struct EarlierResults {
  std::filesystem::path folder;
  std::string separator;  // before the number

  bool contains(const std::filesystem::path& path) const;
};

// Lists the images and videos that --source names, as files, folders, patterns or lists. It is an error if there are
// none. A folder's files keep their subfolders. Earlier results that a folder or a pattern takes in are left out.
std::vector<Source> find_sources(std::span<const std::string> words, const EarlierResults& results);

}  // namespace yolamp::inference
