#include "data/video/video_reader.h"

#include "common/error.h"
#include "common/text.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

std::vector<std::string> decoder_arguments(const fs::path& path, int stride) {
  // -fps_mode replaces -vsync from ffmpeg 5.1 on.
  static const bool has_fps_mode = ffmpeg_lists({"-h", "long"}, "-fps_mode");
  // A rate for the input replaces the frames' times by their numbers, here at 25 a second. The filter's own count would
  // start again wherever the video's size changes.
  std::vector<std::string> arguments = input_arguments(path);
  arguments.insert(arguments.begin(), {"-nostdin", "-threads", ffmpeg_threads(), "-r", "25"});
  arguments.insert(arguments.end(),
                   {"-map", fmt::format("0:{}", kVideoStream), "-vf",
                    fmt::format("select='not(mod(round(t*25)+1,{}))'", stride), has_fps_mode ? "-fps_mode" : "-vsync",
                    "passthrough", "-pix_fmt", "rgb24", "-c:v", "ppm", "-threads", "1", "-f", "image2pipe", "pipe:1"});
  return arguments;
}

// A PPM image has the lines "P6", "WIDTH HEIGHT" and "255", and then its pixels.
std::optional<Image> read_ppm(FfmpegProcess& decoder) {
  if (decoder.read_line() != "P6") return std::nullopt;
  const std::string line = decoder.read_line().value_or("");
  const std::vector<std::string_view> sides = split(line, ' ');
  const Size size{static_cast<int>(parse_integer(sides.front()).value_or(0)),
                  static_cast<int>(parse_integer(sides.back()).value_or(0))};
  if (decoder.read_line() != "255" || size.width <= 0 || size.height <= 0) return std::nullopt;
  Image image(size);
  if (!decoder.read(image.pixels)) return std::nullopt;
  return image;
}

}  // namespace

VideoReader::VideoReader(const fs::path& path, int stride)
    : path_(path),
      stride_(stride),
      facts_(probe_video(path)),
      decoder_("ffmpeg", decoder_arguments(path, stride), FfmpegProcess::Pipe::to_read) {}

Playback VideoReader::playback(Size frame) const {
  const bool turned = frame != facts_.stored && frame == Size{facts_.stored.height, facts_.stored.width};
  return {.frames_per_second = facts_.playback.frames_per_second / stride_,
          .pixel_aspect = turned ? 1 / facts_.playback.pixel_aspect : facts_.playback.pixel_aspect};
}

std::optional<Image> VideoReader::next() {
  if (std::optional<Image> frame = read_ppm(decoder_)) {
    ++frames_given_;
    return frame;
  }
  std::string fault = decoder_.finish();
  if (!facts_.damage.empty()) fault = facts_.damage;
  if (frames_given_ == 0 && stride_ == 1 && fault.empty()) fault = "it has no frames";
  if (fault.empty()) return std::nullopt;
  if (frames_given_ == 0) fail_to_read_video(path_, fault);
  fail(ErrorKind::data, "{}: this video is damaged: {}. The results are of the {} that could be read.", path_.string(),
       fault, frames_given_ == 1 ? "one frame" : with_commas(frames_given_) + " frames");
}

}  // namespace yolamp::data
