#include "data/readers/catalogues.h"

#include "common/files.h"
#include "data/readers/layouts/split_names.h"

namespace yolamp::data {
namespace {

constexpr WarningType kUnknownSubset{"unknown_subset", "subsets that are not named like a split, taken as train", ""};

void find_splits(ParsedCatalogue& parsed) {
  Catalogue& catalogue = parsed.catalogue;
  for (const Catalogue::Picture& picture : catalogue.pictures) parsed.split_of_subset.try_emplace(picture.subset);
  for (auto& [subset, split] : parsed.split_of_subset) {
    split = split_named(subset);
    if (split.empty() && !subset.empty() && subset != "default" && parsed.split_of_subset.size() > 1) {
      catalogue.diagnostics.warn(
          "", kUnknownSubset, catalogue.file, 0,
          fmt::format("the subset '{}' is taken as train. Call it 'val' or 'test' to keep it apart.",
                      printable(subset)));
    }
    if (split.empty()) split = "train";
    parsed.splits.insert(split);
  }
}

}  // namespace

bool ParsedCatalogue::includes(const Catalogue::Picture& picture, std::string_view split) const {
  return splits.size() < 2 || !splits.contains(split) || split_of_subset.at(picture.subset) == split;
}

ParsedCatalogue& Catalogues::at(const std::filesystem::path& file) {
  if (const auto found = parsed_.find(file); found != parsed_.end()) return found->second;
  std::ignore = size_of_file(file, ErrorKind::data);
  const LabelFormat* format = format_of(file);
  if (format == nullptr)
    fail(ErrorKind::data, "{}: this is not CVAT's XML, which starts with <annotations>.", file.string());
  if (format->parse_catalogue == nullptr) {
    fail(ErrorKind::data, "{}: this {} file has the labels of one image. Give the folder of the images instead.",
         file.string(), format->name);
  }
  ParsedCatalogue parsed{format, {.file = file, .keep_geometry = keep_geometry_, .task = task_}};
  format->parse_catalogue(parsed.catalogue);
  find_splits(parsed);
  return parsed_.emplace(file, std::move(parsed)).first->second;
}

}  // namespace yolamp::data
