#include "models/export/check/difference.h"

#include <cmath>
#include <limits>

#include "kernels/math/extras.h"
#include "models/export/onnx/detector.h"

namespace yolamp::models {
namespace {

float as_it_is(const float* row, int place) { return row[place]; }

}  // namespace

Difference::Difference(const Head& head, const Predictions& expected, const Shape& images)
    : head_(head), expected_(expected), side_(static_cast<float>(std::max(images.h, images.w))) {
  const std::vector<float>& values = expected.rows.values;
  for (size_t end = 0; (end += expected.rows.shape[2]) <= values.size();) {
    for (size_t i = end - head.extra_width; i < end; ++i)
      largest_extra_ = std::max(largest_extra_, std::abs(values[i]));
  }
}

// `actual` has `width` numbers a row. Number i stands for that at `place(i)` in our row, and `wanted(row, place)` gives
// the value that it should have.
template <class Place, class Wanted>
void Difference::add_table(const HostTensor& actual, int width, bool transposed, Place place, Wanted wanted) {
  const int64_t images = expected_.rows.shape[0];
  const int64_t rows = expected_.rows.shape[1];
  require(actual.shape == (transposed ? Integers{images, width, rows} : Integers{images, rows, width}),
          "an exported file gives a prediction for each of the model's");
  for (int64_t row = 0; row < images * rows; ++row) {
    const float* ours = &expected_.rows.values[row * expected_.rows.shape[2]];
    for (int i = 0; i < width; ++i) {
      const float value = actual.values[transposed ? (row / rows * width + i) * rows + row % rows : row * width + i];
      add_value(ours, place(i), value - wanted(ours, place(i)));
    }
  }
}

void Difference::add(const Predictions& actual) {
  add_table(actual.rows, head_.row_width() + head_.extra_width, false, std::identity(), as_it_is);
  add_prototypes(actual.prototypes);
}

void Difference::add_exported(const HostTensor& actual) {
  const int skipped = head_.type->exports_objectness ? 0 : 1;
  const auto place = [&](int i) { return i < 4 ? i : i + skipped; };
  add_table(actual, head_.exported_width(), head_.type->exports_columns, place, as_it_is);
}

void Difference::add_candidates(const HostTensor& boxes, const HostTensor& scores) {
  const auto box_place = [&](int i) { return i < 4 ? i : head_.row_width() + i - 4; };
  add_table(boxes, 4 + head_.extra_width, false, box_place, [&](const float* row, int i) {
    return i < 4 && selects_corners(head_) ? row[i % 2] + row[2 + i % 2] * (i < 2 ? -0.5F : 0.5F) : row[i];
  });
  const auto class_place = [](int i) { return kernels::kFirstClass + i; };
  add_table(scores, head_.classes, false, class_place,
            [](const float* row, int i) { return row[kernels::kObjectness] * row[i]; });
}

void Difference::add_prototypes(const HostTensor& actual) {
  const HostTensor& wanted = expected_.prototypes;
  require(actual.shape == wanted.shape, "an exported file's prototypes have the model's shape");
  float largest = 1;
  for (const float value : wanted.values) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < wanted.values.size(); ++i) raise(error_.extras, actual.values[i] - wanted.values[i], largest);
}

void Difference::add_value(const float* row, int place, float difference) {
  const int extra = place - head_.row_width();
  if (place < 4) {
    raise(error_.boxes, difference, side_,
          std::max({std::abs(row[0]), std::abs(row[1]), std::abs(row[2]), std::abs(row[3])}));
  } else if (extra < 0) {
    raise(error_.scores, difference, 1);
  } else if (head_.task.kind == TaskKind::pose) {
    const bool is_visibility = extra % head_.task.keypoints.values == 2;
    raise(error_.extras, difference, is_visibility ? 1 : side_, std::abs(row[place]));
  } else {
    raise(error_.extras, difference, head_.task.kind == TaskKind::obb ? kernels::kPi : largest_extra_);
  }
}

void Difference::raise(double& largest, double difference, double unit, double own_size) {
  const double size = std::isnan(difference) ? std::numeric_limits<double>::infinity() : std::abs(difference);
  largest = std::max(largest, size / unit);
  relative_ = std::max(relative_, size / std::max(unit, own_size));
}

}  // namespace yolamp::models
