#include "data/images/decode.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "common/files.h"
#include "common/text.h"
#include "data/images/header.h"
#include "data/images/jpeg.h"
#include "data/images/opencv.h"

namespace yolamp {
namespace fs = std::filesystem;
namespace {

void check_size(const fs::path& path, Size size) {
  constexpr int64_t kMostMegapixels = 256;
  if (int64_t{size.width} * size.height > kMostMegapixels * 1'000'000) {
    fail(ErrorKind::data, "{}: {}x{} pixels is over the limit of {} megapixels. Shrink the image or cut it into tiles.",
         path.string(), size.width, size.height, kMostMegapixels);
  }
}

// Only a factor that divides both sides, since a rounded size would shift the boxes.
int jpeg_reduction(Size size, int least_long_side) {
  for (const int factor : {8, 4, 2}) {
    if (least_long_side > 0 && size.width % factor == 0 && size.height % factor == 0 &&
        std::max(size.width, size.height) / factor >= least_long_side) {
      return factor;
    }
  }
  return 1;
}

Image decode_with_opencv(std::string& bytes, int flags) {
  if (bytes.empty()) throw std::runtime_error("the file is empty");
  if (bytes.size() > std::numeric_limits<int>::max()) throw std::runtime_error("the file is over 2 GiB");
  keep_opencv_serial();
  const cv::Mat bgr = cv::imdecode(cv::Mat(1, static_cast<int>(bytes.size()), CV_8U, bytes.data()), flags);
  if (bgr.empty()) throw std::runtime_error("it is cut off, damaged, or not JPEG, PNG, BMP, TIFF or WebP");
  Image image({bgr.cols, bgr.rows});
  cv::cvtColor(bgr, as_mat(image), cv::COLOR_BGR2RGB);
  return image;
}

Image decode(std::string& bytes, const std::optional<ImageHeader>& header, int least_long_side) {
  if (!header) return decode_with_opencv(bytes, cv::IMREAD_COLOR);
  return turn_upright(header->format == ImageFormat::jpeg
                          ? decode_jpeg(bytes, jpeg_reduction(header->stored, least_long_side))
                          : decode_with_opencv(bytes, cv::IMREAD_COLOR | cv::IMREAD_IGNORE_ORIENTATION),
                      header->orientation);
}

std::string read_up_to(std::ifstream& file, size_t count) {
  std::string bytes(count, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(count));
  bytes.resize(static_cast<size_t>(file.gcount()));
  file.clear();
  return bytes;
}

std::optional<ImageHeader> header_of_whole_file(const fs::path& path) {
  constexpr int kTailBytes = 8;
  std::ifstream file(path, std::ios::binary);
  std::string head = read_up_to(file, 4096);
  std::optional<ImageHeader> header = parse_image_header(head);
  // Cameras put thumbnails and colour profiles first.
  if (!header) header = parse_image_header(head + read_up_to(file, size_t{256} << 10));
  file.seekg(-kTailBytes, std::ios::end);
  return header && has_end_marker(header->format, read_up_to(file, kTailBytes)) ? header : std::nullopt;
}

[[noreturn]] void fail_to_decode(const fs::path& path, std::string_view cause) {
  fail(ErrorKind::data, "{}: cannot read this image: {}. Replace the file or remove it.", path.string(), cause);
}

}  // namespace

bool is_image_name(const fs::path& path) {
  constexpr std::array<std::string_view, 9> kExtensions{".jpg", ".jpeg", ".jfif", ".mpo", ".png",
                                                        ".bmp", ".tif",  ".tiff", ".webp"};
  return !path.filename().string().starts_with('.') &&
         std::ranges::count(kExtensions, lower_case(path.extension().string())) != 0;
}

Size read_image_size(const fs::path& path) {
  const std::optional<ImageHeader> header = header_of_whole_file(path);
  if (!header) return read_image(path).size;
  check_size(path, header->stored);
  return header->upright();
}

Image read_image(const fs::path& path, int least_long_side) {
  std::string bytes = read_file(path, ErrorKind::data);
  const std::optional<ImageHeader> header = parse_image_header(bytes);
  if (header) check_size(path, header->stored);
  Image image;
  try {
    image = decode(bytes, header, least_long_side);
  } catch (const cv::Exception& error) {
    fail_to_decode(path, error.err);
  } catch (const std::runtime_error& error) {
    fail_to_decode(path, error.what());
  }
  check_size(path, image.size);
  return image;
}

}  // namespace yolamp
