#pragma once

#include <algorithm>

#include "models/export/check/network.h"

namespace yolamp::models {

// The largest differences. Infinite if the file gives a NaN.
struct ExportError {
  double boxes = 0;  // as a share of the picture's longer side
  double scores = 0;
  // An angle's is a share of half a turn, and a keypoint's is as a box's or a score's. Those of mask coefficients and
  // of prototypes are shares of the largest one.
  double extras = 0;
  double limit = 0;  // the most that largest() may be for this model
  // Describes a part of the file that is wrong by more than rounding can explain. The numbers then mean nothing.
  std::string fault;

  double largest() const { return std::max({boxes, scores, extras}); }
};

// Takes the largest difference between a model's predictions and the forms of them that it is shown.
class Difference {
 public:
  // Both references must outlive this.
  Difference(const Head& head, const Predictions& expected, const Shape& images);

  void add(const Predictions& actual);
  // In the layout of an export that has every prediction.
  void add_exported(const HostTensor& actual);
  // As OnnxCandidates describes them.
  void add_candidates(const HostTensor& boxes, const HostTensor& scores);
  void add_prototypes(const HostTensor& actual);

  const ExportError& error() const { return error_; }
  // Like error().largest(), but a box or a keypoint that lies beyond the picture is measured by its own size.
  double relative_error() const { return relative_; }

 private:
  template <class Place, class Wanted>
  void add_table(const HostTensor& actual, int width, bool transposed, Place place, Wanted wanted);
  void add_value(const float* row, int place, float difference);
  void raise(double& largest, double difference, double unit, double own_size = 0);

  const Head& head_;
  const Predictions& expected_;
  float side_;
  float largest_extra_ = 1;
  ExportError error_;
  double relative_ = 0;
};

}  // namespace yolamp::models
