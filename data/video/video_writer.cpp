#include "data/video/video_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/descriptor.h"
#include "common/files.h"
#include "common/retry.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

// Browsers play H.264, but not every ffmpeg has its encoder, and it needs even sides. Every ffmpeg has MPEG-4's.
std::vector<std::string> codec_arguments(Size size) {
  static const bool has_x264 = ffmpeg_lists({"-encoders"}, " libx264 ");
  if (has_x264 && size.width % 2 == 0 && size.height % 2 == 0)
    return {"-c:v", "libx264", "-preset", "veryfast", "-crf", "20", "-threads", ffmpeg_threads()};
  return {"-c:v", "mpeg4", "-q:v", "3", "-threads", "1"};
}

std::vector<std::string> encoder_arguments(const fs::path& path, Size size, const Playback& playback) {
  std::vector<std::string> arguments = codec_arguments(size);
  arguments.insert(arguments.begin(), {"-nostdin", "-f", "rawvideo", "-pixel_format", "rgb24", "-video_size",
                                       fmt::format("{}x{}", size.width, size.height), "-framerate",
                                       fmt::format("{}", playback.frames_per_second), "-i", "pipe:0"});
  // ffmpeg converts RGB as BT.601 does. Unless the file says so, players take a large video for BT.709.
  arguments.insert(arguments.end(), {"-vf", fmt::format("setsar={}:max=1000", playback.pixel_aspect), "-pix_fmt",
                                     "yuv420p", "-colorspace", "smpte170m", "-f", "mp4", ffmpeg_url(path)});
  return arguments;
}

}  // namespace

VideoWriter::VideoWriter(const fs::path& path, Size size, const Playback& playback)
    : path_(path), temporary_(temporary_name_for(path)), size_(size) {
  encoder_.emplace("ffmpeg", encoder_arguments(temporary_, size, playback), FfmpegProcess::Pipe::to_write);
}

VideoWriter::~VideoWriter() {
  // The encoder ends first, or it might make the file after it has been removed.
  encoder_.reset();
  unlink(temporary_.c_str());
}

void VideoWriter::fail_to_write(std::string_view cause) const {
  fail(ErrorKind::write, "{}: cannot write this video: {}. Use another --project, or --nosave.", path_.string(), cause);
}

void VideoWriter::write(const Image& frame) {
  require(frame.size == size_, "a video's frames have one size");
  if (encoder_->write(frame.pixels)) return;
  const std::string fault = encoder_->finish();
  fail_to_write(fault.empty() ? "ffmpeg ended early" : fault);
}

void VideoWriter::finish() {
  if (const std::string fault = encoder_->finish(); !fault.empty()) fail_to_write(fault);
  const Descriptor file(open(temporary_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file || fsync(file.get()) != 0) fail_to_write(last_error().message());
  rename_file(temporary_, path_);
}

}  // namespace yolamp::data
