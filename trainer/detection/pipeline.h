#pragma once

#include <functional>

#include "models/plan/runner.h"
#include "trainer/detection/result_folder.h"
#include "trainer/evaluation/nms.h"

namespace yolamp {

struct DetectOptions {
  Size frame;
  int stride = 0;  // if given, each image is padded only to a multiple of it
  int batch_size = 1;
  int workers = 0;  // threads that read, and as many that write
  bool keep_pixels = true;
  int classes = 0;
  NmsOptions nms;
};

struct Finding {
  Size size;                          // upright
  std::vector<Detection> detections;  // in the upright image's pixels
  std::string error;                  // why the image could not be read
};

// From a batch to its rows of op::AnchorDecode.
using Predict = std::function<std::vector<float>(const Input&)>;

// Reads, predicts and saves, all three at once. There is a finding for each source; one that cannot be read is logged.
std::vector<Finding> detect_all(std::span<const Source> sources, const Predict& predict, const ResultFolder& folder,
                                const DetectOptions& options);

}  // namespace yolamp
