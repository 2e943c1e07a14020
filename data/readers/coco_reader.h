#pragma once

#include "data/dataset.h"
#include "data/readers/coco_json.h"
#include "data/readers/coco_layout.h"

namespace yolamp {

// Reads splits in COCO JSON, and gathers their problems so that one run shows them all.
class CocoReader {
 public:
  // Categories become these classes by name. With no `names`, the first file's categories are the classes.
  // `names_file` is for messages.
  CocoReader(std::vector<std::string> names, std::string names_file, bool single_class)
      : names_(std::move(names)), names_file_(std::move(names_file)), single_class_(single_class) {}

  Split read(std::string_view split, const CocoSource& source);
  // Looks at no image.
  void read_names(const CocoSource& source);

  const std::vector<std::string>& names() const { return names_; }
  // In the first file: see Dataset.
  const std::vector<std::string>& category_ids() const { return category_ids_; }
  // Throws the problems, if there were any; else logs what was odd.
  void finish() const;

 private:
  // The class of each of the file's categories, or -1.
  std::vector<int> classes_of(const CocoJson& json, const std::filesystem::path& file);
  void adopt_names(const CocoJson& json, const std::filesystem::path& file);
  // One image for each of `pictures`; one that cannot be used has no size.
  Split read_images(std::string_view split, const CocoJson& json, std::span<const int> pictures,
                    const CocoSource& source);
  void add_objects(std::string_view split, const CocoJson& json, std::span<const int> pictures,
                   const std::filesystem::path& file, Split& images);

  std::vector<std::string> names_;
  std::string names_file_;
  bool single_class_;
  std::vector<std::string> category_ids_;
  std::vector<Problem> problems_;
  std::vector<std::string> warnings_;
};

}  // namespace yolamp
