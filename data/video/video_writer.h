#pragma once

#include "data/video/ffmpeg.h"
#include "data/video/video_facts.h"

namespace yolamp::data {

// Encodes frames of one size as an MP4 file, which gets its name only once it is whole. Failures are write errors.
class VideoWriter {
 public:
  VideoWriter(const std::filesystem::path& path, Size size, const Playback& playback);
  VideoWriter(const VideoWriter&) = delete;
  VideoWriter& operator=(const VideoWriter&) = delete;
  // Leaves no file, unless finish() has succeeded.
  ~VideoWriter();

  void write(const Image& frame);
  void finish();

 private:
  [[noreturn]] void fail_to_write(std::string_view cause) const;

  std::filesystem::path path_, temporary_;
  Size size_;
  std::optional<FfmpegProcess> encoder_;
};

}  // namespace yolamp::data
