#pragma once

#include <map>
#include <memory>

#include "common/yaml.h"
#include "data/readers/layouts/layout.h"

namespace yolamp::data {

// The file that names a data set's classes and says where its splits are.
class DataYaml : public Layout {
 public:
  // If `options` have a root, it overrides the file's `path:`.
  DataYaml(std::filesystem::path file, const DatasetOptions& options, Diagnostics& diagnostics);

  // Whether it names classes but no split, in which case the splits are to be found in root().
  bool has_only_classes() const;
  void take_splits_from(std::unique_ptr<Layout> layout);
  const std::filesystem::path& root() const;

  bool has(std::string_view split) const override { return found_ ? found_->has(split) : splits_.contains(split); }
  SplitSource source(std::string_view split, Diagnostics& diagnostics) const override;
  Classes classes(std::string_view first, Diagnostics& diagnostics) const override;
  ImageSettings image_settings() const override;
  StatedKeypoints stated_keypoints(std::span<const std::string> class_names) const override;
  bool is_described() const override { return !found_; }
  bool holds_out() const override;

 private:
  void find_splits();
  void drop_rare_keys_without_place();
  void refuse_misspelt(std::string_view split) const;
  void choose_root(Diagnostics& diagnostics);
  void drop_empty_val(Diagnostics& diagnostics);
  // Empty if there is no such place.
  std::filesystem::path find_place(const Yaml& entry) const;
  std::filesystem::path locate(const Yaml& entry, std::string_view what, Diagnostics& diagnostics) const;
  Classes named_classes(std::string_view first, Diagnostics& diagnostics) const;
  Classes listed_classes(const Yaml& given, Diagnostics& diagnostics) const;
  // Whether the split is a file such as a COCO JSON, or {images, annotations}.
  bool is_catalogue(std::string_view split) const;
  CatalogueSource catalogue(std::string_view split, Diagnostics& diagnostics) const;

  std::filesystem::path file_;
  Yaml yaml_;
  std::map<std::string, const Yaml*, std::less<>> splits_;
  std::vector<std::filesystem::path> roots_;  // candidate bases of relative paths; only one once a split is found
  std::unique_ptr<Layout> found_;
};

}  // namespace yolamp::data
