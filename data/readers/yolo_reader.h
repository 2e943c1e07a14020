#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/readers/yolo_labels.h"

namespace yolamp {

// Reads the splits of a data set in the YOLO layout, and gathers their problems so that one run shows them all.
class YoloReader {
 public:
  explicit YoloReader(LabelRules rules) : rules_(std::move(rules)) {}

  Split read(std::string_view split, const std::vector<std::filesystem::path>& images);
  // Throws the problems, if there were any; else logs what was odd.
  void finish() const;

 private:
  LabelRules rules_;
  std::vector<Problem> problems_;
  std::vector<std::string> warnings_;
  bool uses_class_zero_ = false, uses_class_past_last_ = false;
};

}  // namespace yolamp
