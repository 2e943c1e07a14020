#include "data/readers/formats/formats.h"

#include <algorithm>
#include <array>

#include "common/files.h"
#include "common/folders.h"
#include "common/text.h"

namespace yolamp::data {
namespace {

// The first that recognises a file is its format.
constexpr std::array kFormats{&yolo_format, &voc_format,          &labelme_format, &dota_format,
                              &cvat_format, &label_studio_format, &ndjson_format,  &coco_format};

bool has_extension_of(const std::filesystem::path& file, const LabelFormat& format) {
  return has_extension(file, std::array{format.extension});
}

}  // namespace

std::span<const LabelFormat* const> image_label_formats() {
  return {kFormats.begin(), std::ranges::find(kFormats, nullptr, &LabelFormat::parse_labels)};
}

bool is_catalogue_name(const std::filesystem::path& file) {
  return std::ranges::any_of(kFormats, [&](const LabelFormat* format) {
    return format->parse_catalogue != nullptr && has_extension_of(file, *format);
  });
}

const LabelFormat* format_of(const std::filesystem::path& file) {
  const std::string start = start_of(file);
  for (const LabelFormat* format : kFormats) {
    if (has_extension_of(file, *format) && (format->recognises == nullptr || format->recognises(start))) return format;
  }
  return nullptr;
}

std::string start_of(const std::filesystem::path& file) {
  try {
    return decode_text(read_part(file, 0, 1 << 16, ErrorKind::data));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::data) throw;
    return "";
  }
}

}  // namespace yolamp::data
