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

// An oriented box may reach far outside the image, and OpenCV's fixed-point coordinates must not overflow.
cv::Point pixel_near(Point point) {
  constexpr float kFarthest = 1 << 20;
  return {cvRound(std::clamp(point.x, -kFarthest, kFarthest)), cvRound(std::clamp(point.y, -kFarthest, kFarthest))};
}

std::vector<cv::Point> pixels_near(std::span<const Point> points) {
  std::vector<cv::Point> pixels(points.size());
  std::ranges::transform(points, pixels.begin(), pixel_near);
  return pixels;
}

// Tints the pixels of a mask, and looks at none outside its box.
void draw_mask(cv::Mat& picture, const Figure& figure, const cv::Scalar& colour) {
  constexpr double kOpacity = 0.4;
  std::vector<std::vector<cv::Point>> outlines;
  cv::Rect bounds;
  for (const std::vector<Point>& outline : figure.outlines)
    bounds |= cv::boundingRect(outlines.emplace_back(pixels_near(outline)));
  bounds &= cv::Rect({}, picture.size());
  if (bounds.empty()) return;
  cv::Mat part = picture(bounds);
  cv::Mat filled = part.clone();
  cv::fillPoly(filled, outlines, colour, cv::LINE_8, 0, -bounds.tl());
  cv::addWeighted(filled, kOpacity, part, 1 - kOpacity, 0, part);
}

void draw_lines(cv::Mat& picture, const Figure& figure, const cv::Scalar& colour, int thickness) {
  if (figure.corners.empty()) {
    const Box& box = figure.box;
    cv::rectangle(picture, pixel_near({box.x1, box.y1}), pixel_near({box.x2, box.y2}), colour, thickness);
  } else {
    cv::polylines(picture, pixels_near(figure.corners), true, colour, thickness, cv::LINE_AA);
  }
  for (const auto& [from, to] : figure.limbs)
    cv::line(picture, pixel_near(from), pixel_near(to), colour, thickness, cv::LINE_AA);
  for (const Point& keypoint : figure.keypoints) {
    cv::circle(picture, pixel_near(keypoint), thickness + 2, cv::Scalar::all(255), cv::FILLED, cv::LINE_AA);
    cv::circle(picture, pixel_near(keypoint), thickness + 1, colour, cv::FILLED, cv::LINE_AA);
  }
}

void draw_target(cv::Mat& tile, const Figure& figure, const std::string& name) {
  const cv::Scalar colour = class_colour(figure.class_id);
  draw_mask(tile, figure, colour);
  draw_lines(tile, figure, colour, 1);
  cv::putText(tile, name, pixel_near(figure.top_corner()) + cv::Point(2, 11), cv::FONT_HERSHEY_SIMPLEX, 0.35, colour, 1,
              cv::LINE_AA);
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

std::string batch_picture(const Batch& batch, const TargetFigures& figures, std::span<const std::string> names) {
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
    for (const Figure& figure : figures(batch, i, size))
      draw_target(tile, figure, drawable(names[figure.class_id], figure.class_id));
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

void draw_figures(Image& image, std::span<const Figure> figures, std::span<const std::string> names,
                  const DrawOptions& options) {
  keep_opencv_serial();
  image = to_rgb(std::move(image));
  cv::Mat rgb = as_mat(image);
  const int thickness = options.thickness > 0 ? options.thickness : std::max(1, (rgb.cols + rgb.rows) / 550);
  const auto colour_of = [](const Figure& figure) {
    const cv::Scalar bgr = class_colour(figure.class_id);
    return cv::Scalar(bgr[2], bgr[1], bgr[0]);
  };
  // The most confident figures are drawn last, so that they are on top. No mask tints a line or a name.
  for (const Figure& figure : std::views::reverse(figures)) draw_mask(rgb, figure, colour_of(figure));
  for (const Figure& figure : std::views::reverse(figures)) {
    draw_lines(rgb, figure, colour_of(figure), thickness);
    if (!options.names) continue;
    const std::string name = drawable(names[figure.class_id], figure.class_id);
    draw_label(rgb, options.confidences ? fmt::format("{} {:.2f}", name, figure.confidence) : name,
               pixel_near(figure.top_corner()), colour_of(figure), thickness);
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

Image crop(const Image& image, const RotatedBox& box) {
  keep_opencv_serial();
  // Only the pixels around the box are handed to OpenCV, which warps nothing with a longer side than this.
  constexpr int kLongestSide = 32'000;
  const cv::Rect around = cv::boundingRect(pixels_near(box.corners())) + cv::Size(2, 2) - cv::Point(1, 1);
  const cv::Rect shown = around & cv::Rect(0, 0, image.size.width, image.size.height);
  const auto side = [&](float length) {
    return std::max(1, cvRound(std::min<double>(length, std::hypot(image.size.width, image.size.height))));
  };
  const Size size{side(box.width), side(box.height)};
  if (shown.empty() || std::max({shown.width, shown.height, size.width, size.height}) > kLongestSide)
    return crop(image, Box::from_centre(box.centre.x, box.centre.y, shown.width, shown.height));
  const double cos = std::cos(box.angle);
  const double sin = std::sin(box.angle);
  const double x = (size.width - 1) / 2.0;
  const double y = (size.height - 1) / 2.0;
  const cv::Matx23d to_image(cos, -sin, box.centre.x - 0.5 - shown.x - x * cos + y * sin, sin, cos,
                             box.centre.y - 0.5 - shown.y - x * sin - y * cos);
  Image part(size, image.channels);
  cv::warpAffine(as_mat(image)(shown), as_mat(part), to_image, {size.width, size.height},
                 cv::INTER_LINEAR | cv::WARP_INVERSE_MAP);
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
