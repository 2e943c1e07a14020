#pragma once

#include <zlib.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// Writes the parts of image files that OpenCV cannot.
namespace yolamp::testing::image_files {

inline std::string little(size_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

inline std::string big(size_t value, int bytes) {
  const std::string text = little(value, bytes);
  return {text.rbegin(), text.rend()};
}

// A TIFF header and a directory of 16-bit values by tag, which take 14 + 12 bytes a tag.
inline std::string tiff_directory(const std::vector<std::pair<int, int>>& tags) {
  std::string bytes = "II" + little(42, 2) + little(8, 4) + little(tags.size(), 2);
  for (const auto& [tag, value] : tags) bytes += little(tag, 2) + little(3, 2) + little(1, 4) + little(value, 4);
  return bytes + little(0, 4);
}

inline std::string exif(int orientation) { return tiff_directory({{274, orientation}}); }

inline std::string tiff(int width, int height, int orientation, const std::string& rgb) {
  const int length = static_cast<int>(rgb.size());
  return tiff_directory({{256, width},
                         {257, height},
                         {258, 8},
                         {262, 2},
                         {273, 14 + 12 * 8},
                         {274, orientation},
                         {277, 3},
                         {279, length}}) +
         rgb;
}

inline std::string png_chunk(const std::string& type, const std::string& content) {
  const std::string chunk = type + content;
  return big(content.size(), 4) + chunk +
         big(crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size()), 4);
}

inline std::string riff(const std::string& chunks) { return "RIFF" + little(4 + chunks.size(), 4) + "WEBP" + chunks; }

// The extended form, around a chunk of pixels.
inline std::string webp(const std::string& pixels, int width, int height, const std::string& exif_data) {
  constexpr int kHasExif = 8;
  return riff("VP8X" + little(10, 4) + little(kHasExif, 4) + little(width - 1, 3) + little(height - 1, 3) + pixels +
              "EXIF" + little(exif_data.size(), 4) + exif_data);
}

}  // namespace yolamp::testing::image_files
