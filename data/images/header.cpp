#include "data/images/header.h"

#include <cstdint>
#include <limits>

namespace yolamp {
namespace {

using namespace std::string_view_literals;

// Bytes past the end read as 0.
size_t read_unsigned(std::string_view bytes, size_t at, size_t count, bool little_endian = false) {
  size_t value = 0;
  for (size_t i = 0; i < count; ++i) {
    const size_t index = at + (little_endian ? count - 1 - i : i);
    value = value << 8 | (index < bytes.size() ? static_cast<uint8_t>(bytes[index]) : 0);
  }
  return value;
}

// EXIF data is a TIFF file, whose first directory holds the orientation.
int exif_orientation(std::string_view tiff) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const auto read = [&](size_t at, size_t count) { return read_unsigned(tiff, at, count, tiff.starts_with("II")); };
  const size_t directory = read(4, 4);
  for (size_t i = 0; i < read(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (entry >= tiff.size()) break;
    const size_t value = read(entry + 8, 2);
    if (read(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

std::optional<ImageHeader> with_size(ImageHeader header, size_t width, size_t height) {
  constexpr size_t kMost = std::numeric_limits<int>::max();
  if (width == 0 || height == 0 || width > kMost || height > kMost) return std::nullopt;
  header.stored = {static_cast<int>(width), static_cast<int>(height)};
  return header;
}

std::optional<ImageHeader> parse_jpeg(std::string_view bytes) {
  constexpr size_t kExif = 0xE1;
  constexpr size_t kStartOfScan = 0xDA;
  ImageHeader header{.format = ImageFormat::jpeg};
  std::string_view frame;
  // Decoders skip fill and stray bytes between segments.
  for (size_t at = bytes.find('\xFF', 2); at < bytes.size() - 4; at = bytes.find('\xFF', at)) {
    const size_t marker = read_unsigned(bytes, at + 1, 1);
    if (marker == 0 || marker == 0xFF) {
      ++at;
      continue;
    }
    if (marker == kStartOfScan) return with_size(header, read_unsigned(frame, 3, 2), read_unsigned(frame, 1, 2));
    const size_t length = read_unsigned(bytes, at + 2, 2);
    const std::string_view segment = bytes.substr(at + 4, length < 2 ? 0 : length - 2);
    if (marker >= 0xC0 && marker <= 0xCF && marker != 0xC4 && marker != 0xC8 && marker != 0xCC) frame = segment;
    if (marker == kExif && segment.starts_with("Exif\0\0"sv) && header.orientation == 1) {
      header.orientation = exif_orientation(segment.substr(6));
    }
    at += 2 + length;
  }
  return std::nullopt;
}

std::optional<ImageHeader> parse_png(std::string_view bytes) {
  ImageHeader header{.format = ImageFormat::png};
  for (size_t at = 8; at + 8 <= bytes.size();) {
    const size_t length = read_unsigned(bytes, at, 4);
    const std::string_view type = bytes.substr(at + 4, 4);
    if (type == "IDAT") return with_size(header, read_unsigned(bytes, 16, 4), read_unsigned(bytes, 20, 4));
    if (type == "eXIf") header.orientation = exif_orientation(bytes.substr(at + 8, length));
    at += 12 + length;
  }
  return std::nullopt;
}

}  // namespace

std::optional<ImageHeader> parse_image_header(std::string_view bytes) {
  if (bytes.size() > 4 && bytes.starts_with("\xFF\xD8\xFF")) return parse_jpeg(bytes);
  if (bytes.starts_with("\x89PNG\r\n\x1A\n\0\0\0\rIHDR"sv)) return parse_png(bytes);
  return std::nullopt;
}

bool has_end_marker(ImageFormat format, std::string_view tail) {
  return tail.ends_with(format == ImageFormat::jpeg ? "\xFF\xD9" : "IEND\xAE\x42\x60\x82");
}

}  // namespace yolamp
