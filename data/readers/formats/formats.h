#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "data/readers/formats/catalogue.h"
#include "data/readers/formats/label_file.h"

// The label formats. Each is one file in this folder, and one row of the table in formats.cpp.
namespace yolamp::data {

// A format has either a label file for each image, or a catalogue: one file for many images.
struct LabelFormat {
  std::string_view name;
  std::string_view extension;
  // Tells this format from others of the same extension, by the start of a file's text. Null accepts any file.
  bool (*recognises)(std::string_view start) = nullptr;

  // Never throws for a fault in the text: the result lists them.
  LabelFile (*parse_labels)(std::string_view text, const LabelContext& context) = nullptr;
  // The class names that a label file uses; none if it is malformed. Null if classes are given by index.
  std::vector<std::string> (*class_names)(std::string_view text) = nullptr;

  // Fills in `catalogue` from its file. A file that is not of this format at all is a data error.
  void (*parse_catalogue)(Catalogue& catalogue) = nullptr;
};

extern const LabelFormat yolo_format, voc_format, labelme_format, dota_format;
extern const LabelFormat cvat_format, label_studio_format, ndjson_format, coco_format;

// LabelMe's converters give two labels to areas that are no objects, and list them among the classes.
bool is_labelme_area(std::string_view label);

// The formats with a label file for each image, in order of preference.
std::span<const LabelFormat* const> image_label_formats();

// Whether a file of this name may be a catalogue.
bool is_catalogue_name(const std::filesystem::path& file);

// The format of a label file, judged from its extension and its start. Null if it is of none.
const LabelFormat* format_of(const std::filesystem::path& file);

// The first 64 KiB of a file as text. Empty if it cannot be read, which whatever parses it will report.
std::string start_of(const std::filesystem::path& file);

}  // namespace yolamp::data
