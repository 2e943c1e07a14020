#pragma once

#include <filesystem>

#include "data/dataset.h"
#include "models/export/export.h"
#include "models/weights/model.h"
#include "trainer/evaluation/metrics.h"

namespace yolamp::evaluation {

struct Int8Options {
  data::DatasetOptions data;
  int workers = 0;
};

struct Int8Export {
  models::ExportError error;  // of the network before it is quantized
  int calibration_images = 0;
  Scores before;  // of the model, as val scores it
  Scores after;   // of the file, scored in the same way
};

// Calibrates on training images, writes an int8 ONNX file, and scores the model and that file on the validation images.
Int8Export export_int8(Backend& backend, const models::Model& model, const models::OnnxOptions& onnx,
                       const Int8Options& options, const std::filesystem::path& path);

}  // namespace yolamp::evaluation
