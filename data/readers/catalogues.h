#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "data/readers/formats/formats.h"

namespace yolamp::data {

// A parsed catalogue, with the splits that it divides its pictures into.
struct ParsedCatalogue {
  // Whether the picture belongs to `split`. A file that does not have that split among several is used whole.
  bool includes(const Catalogue::Picture& picture, std::string_view split) const;

  const LabelFormat* format = nullptr;
  Catalogue catalogue;
  std::map<std::string, std::string> split_of_subset;
  std::set<std::string, std::less<>> splits;
};

// Parses each file once, however many splits and questions need it.
class Catalogues {
 public:
  Catalogues(bool keep_geometry, TaskKind task) : keep_geometry_(keep_geometry), task_(task) {}

  // Throws a data error if the file is no catalogue.
  ParsedCatalogue& at(const std::filesystem::path& file);

 private:
  bool keep_geometry_;
  TaskKind task_;
  std::map<std::filesystem::path, ParsedCatalogue> parsed_;
};

}  // namespace yolamp::data
