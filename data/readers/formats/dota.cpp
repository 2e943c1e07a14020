// DOTA's text files. A row is four corners in pixels, the name of a class, and whether the object is difficult.
#include <algorithm>
#include <cctype>

#include "common/text.h"
#include "data/readers/formats/formats.h"
#include "data/readers/formats/yolo_row.h"

namespace yolamp::data {
namespace {

constexpr size_t kCornerNumbers = 8;

// A header is a line such as "imagesource:GoogleEarth" or "gsd:0.146".
bool is_dota_header(std::string_view row) {
  row = trim(row);
  return row.find(':') != std::string_view::npos &&
         (std::isalpha(static_cast<unsigned char>(row[0])) != 0 || row[0] == '\'');
}

struct DotaRow {
  explicit DotaRow(std::string_view row) {
    if (is_dota_header(row)) return;
    // DOTA's own description of the format has commas between the fields.
    std::string text(row.substr(0, row.starts_with('#') ? 0 : row.size()));
    if (std::ranges::count(text, ',') >= 8 && text.find(", ") == std::string::npos && split(trim(text), ' ').size() < 8)
      std::ranges::replace(text, ',', ' ');
    fields = fields_of_row(text);
    if (fields.size() <= kCornerNumbers) return;
    std::span<const std::string> words = std::span(fields).subspan(kCornerNumbers);
    if (const std::optional<double> flag = parse_number(words.back()); flag && words.size() > 1) {
      difficult = *flag != 0;
      words = words.first(words.size() - 1);
    }
    name = join(words, " ");
  }

  std::vector<std::string> fields;
  std::string name;
  bool difficult = false;
};

std::optional<std::vector<Point>> dota_corners(const DotaRow& row, LabelCollector& labels) {
  constexpr std::string_view kForm = "A row of DOTA is 'x1 y1 x2 y2 x3 y3 x4 y4 class difficult'.";
  if (row.name.empty()) return labels.reject("this row has {} fields, but needs 9 or 10. {}", row.fields.size(), kForm);
  std::vector<Point> corners(4);
  for (size_t i = 0; i < kCornerNumbers; ++i) {
    const std::optional<double> number = parse_number(row.fields[i]);
    if (!number || !(std::abs(*number) < 1e9))
      return labels.reject("'{}' is not a coordinate, of which there must be 8. {}", printable(row.fields[i]), kForm);
    (i % 2 == 0 ? corners[i / 2].x : corners[i / 2].y) = static_cast<float>(*number);
  }
  if (const size_t space = row.name.find(' '); space != std::string::npos && parse_number(row.name.substr(0, space)))
    return labels.reject("this row has more than 8 coordinates. {}", kForm);
  return corners;
}

// Data YAMLs spell DOTA's "storage-tank" as "storage tank".
std::string spelt_as_listed(const std::string& name, const LabelRules& rules) {
  std::string spaced = name;
  std::ranges::replace(spaced, '-', ' ');
  return !rules.ids.contains(name) && rules.ids.contains(spaced) ? spaced : name;
}

LabelFile parse_dota(std::string_view text, const LabelContext& context) {
  LabelCollector labels(context);
  int line = 0;
  for (const std::string_view typed : split(text, '\n')) {
    labels.move_to(++line);
    const DotaRow row(typed);
    if (row.fields.empty()) continue;
    std::optional<std::vector<Point>> corners = dota_corners(row, labels);
    if (!corners) continue;
    Outline outline = corners_outline(std::move(*corners));
    const std::optional<int> id = labels.class_named(spelt_as_listed(row.name, context.rules));
    if (id && labels.fits_image(outline)) labels.add(std::move(outline), *id, row.difficult);
  }
  return std::move(labels.result);
}

std::vector<std::string> dota_names(std::string_view text) {
  std::vector<std::string> names;
  for (const std::string_view typed : split(text, '\n')) {
    if (DotaRow row(typed); !row.name.empty()) names.push_back(std::move(row.name));
  }
  return names;
}

bool is_dota(std::string_view start) {
  const std::string_view first = trim(start).substr(0, trim(start).find('\n'));
  if (first.starts_with("imagesource:") || first.starts_with("gsd:")) return true;
  const DotaRow row(first);
  return !row.name.empty() && std::isalpha(static_cast<unsigned char>(row.name[0])) != 0 && !parse_number(row.name) &&
         std::all_of(row.fields.begin(), row.fields.begin() + kCornerNumbers, parse_number) &&
         std::any_of(row.fields.begin() + 1, row.fields.begin() + kCornerNumbers,
                     [](const std::string& field) { return parse_number(field) > 2; });
}

}  // namespace

const LabelFormat dota_format{"DOTA", ".txt", is_dota, parse_dota, dota_names};

}  // namespace yolamp::data
