#pragma once

#include <span>
#include <vector>

#include "common/boxes.h"

namespace yolamp {

struct Scores {
  int images = 0;
  int boxes = 0;
  double precision = 0;  // both at IoU 0.5, and at the one confidence with the best mean F1
  double recall = 0;
  double map50 = 0;
  double map50_95 = 0;
};

struct Metrics {
  Scores all;                   // the mean over the classes that have boxes
  std::vector<Scores> classes;  // `images` counts those that hold the class
};

// Average precision as pycocotools computes it.
class Scorer {
 public:
  explicit Scorer(int classes);

  // Both in the image's own pixels. `image` breaks ties in confidence, so that the order of calls does not matter.
  void add(int image, std::span<const Detection> detections, std::span<const Annotation> truth);
  Metrics metrics() const;
};

}  // namespace yolamp
