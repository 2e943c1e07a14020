#pragma once

#include "models/export/check/network.h"
#include "models/export/check/reader.h"
#include "models/export/int8/histogram.h"

namespace yolamp::models {

struct CalibratedValue {
  Quantizer quantizer;
  std::vector<double> means;  // of each channel
};

struct Calibration {
  std::set<std::string> convolutions;             // the names of the nodes that are to run on integers
  std::map<std::string, CalibratedValue> values;  // their inputs and outputs
};

// Runs an fp32 ONNX model on images of any size, and measures the values that int8 will hold. Its memory does not grow
// with the number of images.
class Calibrator {
 public:
  // Both must outlive this.
  Calibrator(Backend& backend, const OnnxModel& model);

  void add(const Input& images);
  Calibration finish() const;

 private:
  struct Measured {
    int node;       // the convolution whose step it is measured at
    bool is_input;  // of that step, or else its output
    std::vector<int> positions;
    std::vector<float> bias;  // which the step has not added yet
    kernels::Activation activation = kernels::Activation::identity();

    Histogram histogram;
    std::vector<double> sums;
    int64_t pixels = 0;

    void add(const Tensor& tensor);
  };

  OnnxIndex index_;
  OnnxReader reader_;
  Network network_;
  std::set<std::string> convolutions_;
  std::map<std::string, Measured> values_;
};

}  // namespace yolamp::models
