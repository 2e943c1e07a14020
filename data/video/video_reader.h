#pragma once

#include "data/video/ffmpeg.h"
#include "data/video/video_facts.h"

namespace yolamp::data {

// Decodes a video into upright 8-bit RGB frames, each one once, whatever their times are. All have the first one's
// size. Failures are data errors that start with the path.
class VideoReader {
 public:
  // Gives the frames `stride`, 2 * `stride`, and so on, counted from 1.
  VideoReader(const std::filesystem::path& path, int stride);

  // An estimate of how many frames next() will give.
  int64_t expected_frames() const { return facts_.frames / stride_; }
  // How to show the frames that next() gives, which are of this size, so that they look and last as the video does.
  Playback playback(Size frame) const;

  // Empty at the end, after which it must not be called. A damaged video first gives every frame that can be decoded,
  // and then throws.
  std::optional<Image> next();

 private:
  std::filesystem::path path_;
  int stride_;
  VideoFacts facts_;
  FfmpegProcess decoder_;
  int64_t frames_given_ = 0;
};

}  // namespace yolamp::data
