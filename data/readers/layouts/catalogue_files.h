#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "data/readers/layouts/layout.h"

// Finds the catalogues of a data set that has no data YAML to name them, and the folders of their images.
namespace yolamp::data {

struct CatalogueFiles {
  bool empty() const { return splits.empty() && single.empty() && unused.empty(); }

  std::map<std::string, std::filesystem::path, std::less<>> splits;  // the files whose names give their split
  std::filesystem::path single;                                      // a file that is meant, whatever it is called
  std::vector<std::filesystem::path> unused;
};

// A folder's COCO JSON files, under their usual names or alone. For pose, those of keypoints come first.
CatalogueFiles find_coco_files(const std::filesystem::path& folder, TaskKind task);
// A folder's catalogues of any format and name, and those in the folders of its splits.
CatalogueFiles find_other_catalogues(const std::filesystem::path& folder);
// `file`, and its neighbours of the same format that are named after a split.
CatalogueFiles with_neighbours(const std::filesystem::path& file, TaskKind task);

// The split that a file is named after, or "".
std::string split_of_catalogue(const std::filesystem::path& file);

// Lists the usual folders for the images of `file`, under `root` if that is not empty.
CatalogueSource catalogue_source(const std::filesystem::path& file, const std::filesystem::path& root = {});

}  // namespace yolamp::data
