#include "data/images/draw.h"

#include <algorithm>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <ranges>

#include "common/files.h"
#include "common/text.h"
#include "data/images/channels.h"
#include "data/images/opencv.h"

namespace yolamp::data {
namespace {

cv::Scalar class_colour(int class_id) {
  // Steps that share no factor with 256 keep neighbouring classes apart.
  return {static_cast<double>((class_id * 97 + 40) % 256), static_cast<double>((class_id * 151 + 220) % 256),
          static_cast<double>((class_id * 201 + 255) % 256)};
}

void draw_target(cv::Mat& tile, const kernels::Target& target, const std::string& name) {
  const auto width = static_cast<float>(tile.cols);
  const auto height = static_cast<float>(tile.rows);
  const Box box =
      Box::from_centre(target.box.x * width, target.box.y * height, target.box.w * width, target.box.h * height);
  const cv::Point corner(cvRound(box.x1), cvRound(box.y1));
  const cv::Scalar colour = class_colour(target.class_id);
  cv::rectangle(tile, corner, {cvRound(box.x2), cvRound(box.y2)}, colour);
  cv::putText(tile, name, corner + cv::Point(2, 11), cv::FONT_HERSHEY_SIMPLEX, 0.35, colour, 1, cv::LINE_AA);
}

// OpenCV's fonts have only ASCII. Western accents are dropped, and a name in another script is replaced by its class
// id.
std::string drawable(std::string_view name, int class_id) {
  constexpr std::string_view kFromU00C0 = "AAAAAAACEEEEIIIIDNOOOOOxOUUUUYPsaaaaaaaceeeeiiiidnooooo/ouuuuypy";
  std::string text;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] == '\xC3' && i + 1 < name.size()) {
      text += kFromU00C0[static_cast<uint8_t>(name[++i]) % kFromU00C0.size()];
    } else if (static_cast<uint8_t>(name[i]) < 0x80) {
      text += name[i];
    } else {
      return fmt::format("class {}", class_id);
    }
  }
  return text;
}

// Draws `text` on a rectangle of `colour` above `corner`, shifted as needed to stay inside the image.
void draw_label(cv::Mat& rgb, const std::string& text, cv::Point corner, const cv::Scalar& colour, int thickness) {
  const double scale = std::max(0.4, thickness / 4.0);
  const int stroke = std::max(1, thickness / 2);
  int descent = 0;
  const cv::Size size = cv::getTextSize(text, cv::FONT_HERSHEY_SIMPLEX, scale, stroke, &descent);
  const cv::Size background(size.width + 2 * thickness, size.height + descent + thickness);
  const cv::Point origin(std::max(0, std::min(corner.x - thickness / 2, rgb.cols - background.width)),
                         std::max(0, corner.y - background.height));
  cv::rectangle(rgb, cv::Rect(origin, background), colour, cv::FILLED);
  const bool light = colour.dot({0.299, 0.587, 0.114}) > 140;
  cv::putText(rgb, text, origin + cv::Point(thickness, size.height + thickness), cv::FONT_HERSHEY_SIMPLEX, scale,
              cv::Scalar::all(light ? 0 : 255), stroke, cv::LINE_AA);
}

}  // namespace

Image picture_in(const Batch& batch, int slot) {
  Image image({batch.shape.w, batch.shape.h}, batch.shape.c);
  std::copy_n(&batch.pixels[slot * image.pixels.size()], image.pixels.size(), image.pixels.begin());
  return to_rgb(std::move(image));
}

std::string batch_picture(const Batch& batch, std::span<const std::string> names) {
  constexpr int kColumns = 4;
  constexpr int kTileSide = 400;
  constexpr int kGap = 4;
  keep_opencv_serial();
  const int count = std::min(batch.shape.n, kColumns * kColumns);
  const Size size = fit_long_side({batch.shape.w, batch.shape.h}, kTileSide);
  cv::Mat sheet(ceil_div(count, kColumns) * (size.height + kGap), std::min(count, kColumns) * (size.width + kGap),
                CV_8UC3, cv::Scalar::all(255));
  for (int i = 0; i < count; ++i) {
    Image image = resize(picture_in(batch, i), size, Shrinking::area);
    cv::Mat tile =
        sheet({i % kColumns * (size.width + kGap), i / kColumns * (size.height + kGap), size.width, size.height});
    cv::cvtColor(as_mat(image), tile, cv::COLOR_RGB2BGR);
    for (int row = batch.target_offsets[i]; row < batch.target_offsets[i + 1]; ++row) {
      const kernels::Target& target = batch.targets[row];
      draw_target(tile, target, drawable(names[target.class_id], target.class_id));
    }
  }
  std::vector<uint8_t> bytes;
  require(cv::imencode(".jpg", sheet, bytes), "a picture can be encoded");
  return {bytes.begin(), bytes.end()};
}

std::string thumbnail(Image image, int long_side) {
  keep_opencv_serial();
  image = to_rgb(std::move(image));
  if (std::max(image.size.width, image.size.height) > long_side) {
    const Size size = fit_long_side(image.size, long_side);
    image = resize(std::move(image), size, Shrinking::area);
  }
  cv::Mat pixels = as_mat(image);
  cv::cvtColor(pixels, pixels, cv::COLOR_RGB2BGR);
  std::vector<uint8_t> bytes;
  require(cv::imencode(".jpg", pixels, bytes, {cv::IMWRITE_JPEG_QUALITY, 80}), "a picture can be encoded");
  return {bytes.begin(), bytes.end()};
}

void draw_detections(Image& image, std::span<const Detection> detections, std::span<const std::string> names,
                     const DrawOptions& options) {
  keep_opencv_serial();
  image = to_rgb(std::move(image));
  cv::Mat rgb = as_mat(image);
  const int thickness = options.thickness > 0 ? options.thickness : std::max(1, (rgb.cols + rgb.rows) / 550);
  // The most confident detections are drawn last, so that they are on top.
  for (const Detection& detection : std::views::reverse(detections)) {
    const Box& box = detection.box;
    const int class_id = detection.class_id;
    const cv::Scalar bgr = class_colour(class_id);
    const cv::Scalar colour(bgr[2], bgr[1], bgr[0]);
    const cv::Point corner(cvRound(box.x1), cvRound(box.y1));
    cv::rectangle(rgb, corner, {cvRound(box.x2), cvRound(box.y2)}, colour, thickness);
    if (!options.names) continue;
    const std::string name = drawable(names[class_id], class_id);
    draw_label(rgb, options.confidences ? fmt::format("{} {:.2f}", name, detection.confidence) : name, corner, colour,
               thickness);
  }
}

Image crop(const Image& image, const Box& box) {
  const int left = std::clamp(cvFloor(box.x1), 0, image.size.width - 1);
  const int top = std::clamp(cvFloor(box.y1), 0, image.size.height - 1);
  Image part({std::clamp(cvCeil(box.x2), left + 1, image.size.width) - left,
              std::clamp(cvCeil(box.y2), top + 1, image.size.height) - top},
             image.channels);
  const size_t channels = image.channels;
  const size_t row_bytes = channels * part.size.width;
  for (int y = 0; y < part.size.height; ++y) {
    std::copy_n(&image.pixels[channels * ((top + y) * image.size.width + left)], row_bytes,
                &part.pixels[y * row_bytes]);
  }
  return part;
}

void write_image(const std::filesystem::path& path, Image image) {
  keep_opencv_serial();
  const std::string extension = lower_case(path.extension().string());
  image = to_rgb(std::move(image));
  cv::Mat pixels = as_mat(image);
  cv::cvtColor(pixels, pixels, cv::COLOR_RGB2BGR);
  std::vector<uint8_t> bytes;
  bool encoded = false;
  try {
    encoded = cv::imencode(cv::haveImageWriter(extension) ? extension : ".jpg", pixels, bytes);
  } catch (const cv::Exception&) {
    encoded = false;
  }
  if (!encoded) {
    fail(ErrorKind::write, "{}: cannot write {}x{} pixels in this format. Use --nosave.", path.string(), pixels.cols,
         pixels.rows);
  }
  write_atomically(path, std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
}

}  // namespace yolamp::data
