#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "data/images/probe.h"
#include "data/readers/layouts/layout.h"
#include "data/readers/task_judge.h"

namespace yolamp::data {

// Reads the splits whose images have a label file each.
class LabelReader {
 public:
  LabelReader(const Classes& classes, const DatasetOptions& options, ImageProbe& probe, Diagnostics& diagnostics);

  // Leaves out the images that have errors. `images` must outlive this.
  Split read(std::string_view split, const std::vector<std::filesystem::path>& images);
  // Adds the hints that depend on all splits, such as that the class ids may be 1-based.
  void finish();

 private:
  struct Scanned;

  void choose_format(std::span<const std::filesystem::path> images);
  void pair_class_lists(std::span<const std::filesystem::path> images);
  Scanned scan(const std::filesystem::path& image) const;
  void reject(const std::filesystem::path& image, int64_t problems);
  void add_warnings(std::string_view split, const std::filesystem::path& image, const Scanned& scanned);
  void judge(std::string_view split, std::span<const Scanned> scans);
  // Returns the first orphan, or an empty path.
  std::filesystem::path warn_of_orphans(std::string_view split, std::span<const std::filesystem::path> images);
  void refuse_unlabelled(std::string_view split, const std::filesystem::path& image,
                         const std::filesystem::path& orphan);

  LabelRules rules_;
  TaskJudge task_judge_;
  const Classes& classes_;
  kernels::Ranks* ranks_;
  ImageProbe& probe_;
  Diagnostics& diagnostics_;

  const LabelFormat* format_ = nullptr;                                           // of the split that is being read
  std::map<std::filesystem::path, std::shared_ptr<const LabelRules>> own_rules_;  // by the folder of the images
  std::set<std::filesystem::path> class_lists_, image_folders_;                   // those already reported on
  std::unordered_map<uint64_t, const std::filesystem::path*> image_of_label_;     // by the hash of the label's path
  bool uses_class_zero_ = false, uses_class_past_last_ = false;
};

}  // namespace yolamp::data
