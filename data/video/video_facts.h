#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/images/image.h"

namespace yolamp::data {

// How a sequence of frames is to be shown.
struct Playback {
  double frames_per_second = 25;  // on average
  double pixel_aspect = 1;        // a pixel's width over its height
};

struct VideoFacts {
  Size stored;         // before any rotation
  Playback playback;   // of the frames as they are stored
  int64_t frames = 0;  // counted without decoding, so only an estimate
  std::string damage;  // what is known to be missing, if ffmpeg would not report it
};

// ffmpeg's name for the first video stream that is not cover art.
constexpr const char* kVideoStream = "V:0";

// The arguments with which ffmpeg and ffprobe open this file, and no other file or address that it may name.
std::vector<std::string> input_arguments(const std::filesystem::path& path);

// Reads through the file without decoding it. It is a data error if it has no video, or if ffmpeg is not installed.
VideoFacts probe_video(const std::filesystem::path& path);

[[noreturn]] void fail_to_read_video(const std::filesystem::path& path, std::string_view cause);

}  // namespace yolamp::data
