#include "trainer/tasks/mask_runs.h"

#include <algorithm>

namespace yolamp::tasks {

void MaskBuilder::add(PixelRun run) {
  if (run.end <= std::max(run.begin, end_)) return;
  if (run.begin <= end_ && !mask_.runs.empty()) {
    mask_.runs.back() += run.end - end_;
  } else {
    mask_.runs.push_back(run.begin - end_);
    mask_.runs.push_back(run.end - run.begin);
  }
  end_ = run.end;
}

RunLengthMask MaskBuilder::finish() && {
  const int64_t rest = int64_t{mask_.width} * mask_.height - end_;
  if (rest > 0) mask_.runs.push_back(rest);
  return std::move(mask_);
}

std::vector<PixelRun> object_runs(const RunLengthMask& mask) {
  std::vector<PixelRun> runs;
  runs.reserve(mask.runs.size() / 2);
  int64_t end = 0;
  for (size_t i = 1; i < mask.runs.size(); i += 2) {
    const int64_t begin = end + mask.runs[i - 1];
    end = begin + mask.runs[i];
    if (end > begin) runs.push_back({begin, end});
  }
  return runs;
}

int64_t pixels_in(std::span<const PixelRun> runs) {
  int64_t count = 0;
  for (const PixelRun& run : runs) count += run.end - run.begin;
  return count;
}

int64_t shared_pixels(std::span<const PixelRun> a, std::span<const PixelRun> b) {
  if (a.empty() || b.empty() || a.back().end <= b.front().begin || b.back().end <= a.front().begin) return 0;
  int64_t count = 0;
  for (auto one = a.begin(), other = b.begin(); one != a.end() && other != b.end();) {
    count += std::max<int64_t>(0, std::min(one->end, other->end) - std::max(one->begin, other->begin));
    ++(one->end < other->end ? one : other);
  }
  return count;
}

RunLengthMask shrunk(const RunLengthMask& mask, int long_side) {
  if (std::max(mask.width, mask.height) <= long_side) return mask;
  const data::Size size = data::fit_long_side({mask.width, mask.height}, long_side);
  const int64_t height = mask.height;
  const std::vector<PixelRun> runs = object_runs(mask);
  MaskBuilder builder(size);
  for (int64_t x = 0; x < size.width; ++x) {
    const int64_t first = (2 * x + 1) * mask.width / (2 * size.width) * height;
    const auto row = [&](int64_t pixel) {
      return static_cast<int>((std::clamp<int64_t>(pixel - first, 0, height) * size.height + height / 2) / height);
    };
    for (auto run = std::ranges::upper_bound(runs, first, {}, &PixelRun::end);
         run != runs.end() && run->begin < first + height; ++run)
      builder.add(static_cast<int>(x), row(run->begin), row(run->end));
  }
  return std::move(builder).finish();
}

// From the fourth run on, a number is the difference from the run before the last. It is signed, and is written five
// bits to a character, lowest first. A sixth bit says that more follow.
std::string compressed_counts(const RunLengthMask& mask) {
  std::string text;
  for (size_t i = 0; i < mask.runs.size(); ++i) {
    int64_t number = int64_t{mask.runs[i]} - (i > 2 ? mask.runs[i - 2] : 0);
    for (; number < -16 || number > 15; number >>= 5) text += static_cast<char>('0' + 32 + (number & 31));
    text += static_cast<char>('0' + (number & 31));
  }
  return text;
}

}  // namespace yolamp::tasks
