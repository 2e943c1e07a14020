#pragma once

#include <set>
#include <unordered_set>

#include "data/images/probe.h"
#include "data/readers/catalogues.h"
#include "data/readers/layouts/layout.h"
#include "data/readers/task_judge.h"

namespace yolamp::data {

// The classes of a data set that does not list them, and whose split `first` is a catalogue.
Classes catalogue_classes(const Layout& layout, std::string_view first, Catalogues& catalogues);

// Reads the splits that are catalogues, and matches their categories to `classes` by name.
class CatalogueReader {
 public:
  CatalogueReader(const Classes& classes, const DatasetOptions& options, Catalogues& catalogues, ImageProbe& probe,
                  Diagnostics& diagnostics)
      : classes_(classes),
        single_class_(options.single_class),
        task_{options.task.kind, classes.keypoints},
        judge_(task_),
        ranks_(options.ranks),
        catalogues_(catalogues),
        probe_(probe),
        diagnostics_(diagnostics) {}

  // Leaves out the images that have errors.
  Split read(std::string_view split, const CatalogueSource& source);
  // Warns of the images and subsets that no split took. Call it only if every split was read.
  void warn_of_what_is_left();

  // The ids in the first COCO JSON that was read. See Dataset::category_ids.
  const std::vector<std::string>& category_ids() const { return category_ids_; }

 private:
  // The class of each of the file's categories, or -1.
  std::vector<int> classes_of(const Catalogue& catalogue);
  // Returns one image for each of `pictures`, from which it removes the optional ones that are absent. An image that
  // cannot be used has size 0.
  Split read_images(std::string_view split, const Catalogue& catalogue, std::vector<int>& pictures,
                    const CatalogueSource& source);
  // Adds the boxes to `images`, and marks a picture as faulty if one of its boxes has an error.
  void add_objects(std::string_view split, Catalogue& catalogue, std::span<const int> pictures, Split& images);

  const Classes& classes_;
  bool single_class_;
  TaskSpec task_;
  TaskJudge judge_;
  kernels::Ranks* ranks_;
  Catalogues& catalogues_;
  ImageProbe& probe_;
  Diagnostics& diagnostics_;
  std::vector<std::string> category_ids_;
  std::map<const Catalogue*, std::vector<int>> classes_by_file_;
  std::map<std::filesystem::path, std::set<std::string>> unread_splits_;  // of each file that has several
  std::map<std::filesystem::path, std::string> image_folders_;  // with the first split that has an image there
  std::unordered_set<uint64_t> listed_images_;                  // the hashes of their paths
};

}  // namespace yolamp::data
