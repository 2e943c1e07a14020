#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/geometry.h"
#include "data/images/image.h"

// Work on run-length masks that never makes a bitmap of them.
namespace yolamp::tasks {

// Some consecutive pixels of an object. They are numbered down one column after another.
struct PixelRun {
  int64_t begin = 0, end = 0;

  auto operator<=>(const PixelRun&) const = default;
};

class MaskBuilder {
 public:
  explicit MaskBuilder(data::Size size) : mask_{size.width, size.height} {}

  // Runs come in the order of their beginnings. They may be empty, and may touch or overlap.
  void add(PixelRun run);
  void add(int column, int top, int bottom) {
    add({int64_t{column} * mask_.height + top, int64_t{column} * mask_.height + bottom});
  }
  RunLengthMask finish() &&;

 private:
  RunLengthMask mask_;
  int64_t end_ = 0;  // of the last run
};

// In order, and none of them empty.
std::vector<PixelRun> object_runs(const RunLengthMask& mask);
int64_t pixels_in(std::span<const PixelRun> runs);
int64_t shared_pixels(std::span<const PixelRun> a, std::span<const PixelRun> b);

// A coarser copy, if the mask's long side is over `long_side`.
RunLengthMask shrunk(const RunLengthMask& mask, int long_side);

// The runs in COCO's compressed form, which is the text of "counts".
std::string compressed_counts(const RunLengthMask& mask);

}  // namespace yolamp::tasks
