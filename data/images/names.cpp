#include "data/images/names.h"

#include <array>

#include "common/folders.h"

namespace yolamp::data {
namespace fs = std::filesystem;

bool is_image_name(const fs::path& path) {
  return has_extension(path, std::to_array<std::string_view>(
                                 {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp"}));
}

bool is_video_name(const fs::path& path) {
  return has_extension(
      path, std::to_array<std::string_view>({".mp4", ".m4v",  ".mov",  ".mkv",  ".webm", ".avi",   ".wmv", ".asf",
                                             ".mpg", ".mpeg", ".ts",   ".mts",  ".m2ts", ".flv",   ".3gp", ".ogv",
                                             ".mxf", ".gif",  ".h264", ".h265", ".hevc", ".mjpeg", ".y4m"}));
}

bool is_unread_image_name(const fs::path& path) {
  return has_extension(
      path, std::to_array<std::string_view>(
                {".heic", ".heif", ".avif", ".jp2",  ".j2k", ".jpx", ".jpeg2000", ".jxl", ".jpe", ".gif", ".ppm",
                 ".pgm",  ".pbm",  ".pnm",  ".pam",  ".pfm", ".exr", ".hdr",      ".tga", ".pcx", ".psd", ".svg",
                 ".ico",  ".dib",  ".qoi",  ".dng",  ".cr2", ".cr3", ".nef",      ".arw", ".orf", ".raf", ".rw2",
                 ".raw",  ".dcm",  ".nii",  ".fits", ".svs", ".mp4", ".avi",      ".mov", ".mkv", ".webm"}));
}

}  // namespace yolamp::data
