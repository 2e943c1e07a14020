#pragma once

#include <functional>

#include "common/input_spec.h"
#include "data/images/letterbox.h"
#include "trainer/inference/predictor.h"
#include "trainer/inference/result_folder.h"

namespace yolamp::inference {

struct DetectOptions {
  InputSpec input;
  int stride = 0;  // if given, each image is padded only to a multiple of it
  int batch_size = 1;
  int workers = 0;  // threads that read, and as many that write
  bool keep_pixels = true;
  int video_stride = 1;  // of every so many frames, the last is used
  data::Resizing resizing = data::Resizing::deployment;
};

// What was found in an image, or in one frame of a video.
struct ImageResult {
  int64_t frame = 0;                  // counts the frames that are used, from 1; 0 for an image or an error
  data::Size size;                    // after the rotation that the file asks for
  std::vector<Detection> detections;  // in pixels of that size
  std::string error;                  // why the image, or some of the video, could not be read
};

// These have the signatures of the Predictor's functions of the same names.
struct Detector {
  std::function<std::vector<std::vector<Detection>>(const models::Input&, std::span<const PlacedImage>)> predict;
  std::function<std::vector<Detection>(std::vector<tasks::WindowDetections>)> merge;
};
using Report = std::function<void(const Source&, const ImageResult&)>;

// Reads, predicts and saves, with the three overlapping, and keeps no result. It reports each image and frame in order,
// on the calling thread. A source that cannot be read, or not to its end, is logged and has a last report with the
// error. If a stop is requested, this ends the video that it is writing, and throws an error of the kind `stopped`.
void detect_all(std::span<const Source> sources, const Detector& detector, const ResultFolder& folder,
                const DetectOptions& options, const Report& report);

}  // namespace yolamp::inference
