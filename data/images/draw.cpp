#include "data/images/draw.h"

#include <algorithm>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "common/error.h"
#include "data/images/opencv.h"

namespace yolamp {
namespace {

cv::Scalar class_colour(int class_id) {
  // Steps that share no factor with 256 keep neighbouring classes apart.
  return {static_cast<double>((class_id * 97 + 40) % 256), static_cast<double>((class_id * 151 + 220) % 256),
          static_cast<double>((class_id * 201 + 255) % 256)};
}

void draw_target(cv::Mat& tile, const Target& target, const std::string& name) {
  const auto width = static_cast<float>(tile.cols);
  const auto height = static_cast<float>(tile.rows);
  const Box box =
      Box::from_centre(target.box.x * width, target.box.y * height, target.box.w * width, target.box.h * height);
  const cv::Point corner(cvRound(box.x1), cvRound(box.y1));
  const cv::Scalar colour = class_colour(target.class_id);
  cv::rectangle(tile, corner, {cvRound(box.x2), cvRound(box.y2)}, colour);
  cv::putText(tile, name, corner + cv::Point(2, 11), cv::FONT_HERSHEY_SIMPLEX, 0.35, colour, 1, cv::LINE_AA);
}

}  // namespace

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
    Image image({batch.shape.w, batch.shape.h});
    std::copy_n(&batch.pixels[i * image.pixels.size()], image.pixels.size(), image.pixels.begin());
    image = resize(std::move(image), size, Shrinking::area);
    cv::Mat tile =
        sheet({i % kColumns * (size.width + kGap), i / kColumns * (size.height + kGap), size.width, size.height});
    cv::cvtColor(as_mat(image), tile, cv::COLOR_RGB2BGR);
    for (int row = batch.target_offsets[i]; row < batch.target_offsets[i + 1]; ++row) {
      draw_target(tile, batch.targets[row], names[batch.targets[row].class_id]);
    }
  }
  std::vector<uint8_t> bytes;
  require(cv::imencode(".jpg", sheet, bytes), "a picture can be encoded");
  return {bytes.begin(), bytes.end()};
}

}  // namespace yolamp
