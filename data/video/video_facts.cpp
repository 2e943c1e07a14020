#include "data/video/video_facts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "common/files.h"
#include "common/stop.h"
#include "common/text.h"
#include "data/video/ffmpeg.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

constexpr const char* kProbedEntries =
    "packet=dts_time:format=format_name:"
    "stream=width,height,sample_aspect_ratio,avg_frame_rate,r_frame_rate,time_base,nb_frames,duration";
// The number of frames that an AVI file states if it was written to a pipe.
constexpr int kAviWithoutLength = 1 << 30;
constexpr std::array<size_t, 3> kTransportPacketSizes{188, 192, 204};

// Reads "30000/1001", "4:3" or "120". Returns 0 for "N/A", "0/0" and anything else that is not a positive number.
double positive_value(std::string_view text) {
  const size_t mark = text.find_first_of("/:");
  const double divisor = mark == std::string_view::npos ? 1 : parse_number(text.substr(mark + 1)).value_or(0);
  const double value = divisor > 0 ? parse_number(text.substr(0, mark)).value_or(0) / divisor : 0;
  return std::isfinite(value) && value > 0 ? value : 0;
}

// The times, in seconds, of those frames that have one.
struct FrameTimes {
  int64_t count = 0;
  double first = 0, last = 0;

  void add(double time) {
    if (count++ == 0) first = time;
    last = time;
  }
  // 0 if it is unknown.
  double mean_interval() const {
    return count > 1 && last > first ? (last - first) / static_cast<double>(count - 1) : 0;
  }
};

// Where the rate varies, the one that a file states may be far from the mean. A browser's recording states 1000.
double mean_rate(double stated, const FrameTimes& times) {
  if (times.mean_interval() == 0) return stated;
  const double measured = 1 / times.mean_interval();
  // Times are rounded, so the stated rate is the more exact if it puts the last frame within half a frame of its time.
  return std::abs(stated - measured) * (times.last - times.first) < 0.5 ? stated : measured;
}

}  // namespace

void fail_to_read_video(const fs::path& path, std::string_view cause) {
  fail(ErrorKind::data, "{}: cannot read this video: {}. Replace the file or remove it.", path.string(), cause);
}

std::vector<std::string> input_arguments(const fs::path& path) {
  // Playlists are not among the formats, since ffmpeg goes by a file's contents and would follow one under any name.
  return {"-protocol_whitelist",
          "file",
          "-format_whitelist",
          "mov,matroska,avi,asf,flv,gif,mpeg,mpegts,mpegvideo,mxf,ogg,h264,hevc,m4v,mjpeg,yuv4mpegpipe",
          "-i",
          ffmpeg_url(path)};
}

VideoFacts probe_video(const fs::path& path) {
  if (!has_ffmpeg()) {
    fail(ErrorKind::data, "{}: a video needs ffmpeg and ffprobe, which are not both on the PATH. {}.", path.string(),
         kInstallFfmpeg);
  }
  // This also refuses a pipe, which could not be read a second time.
  const size_t bytes = size_of_file(path, ErrorKind::data);
  if (bytes == 0) fail_to_read_video(path, "the file is empty");

  std::vector<std::string> arguments = input_arguments(path);
  arguments.insert(arguments.end(), {"-select_streams", kVideoStream, "-of", "default=noprint_wrappers=1",
                                     "-show_entries", kProbedEntries});
  FfmpegProcess ffprobe("ffprobe", arguments, FfmpegProcess::Pipe::to_read);
  VideoFacts facts;
  FrameTimes times;
  std::map<std::string, std::string> stated;
  while (const std::optional<std::string> line = ffprobe.read_line()) {
    if (stop::requested()) return facts;
    const std::vector<std::string_view> pair = split(*line, '=');
    if (pair.front() != "dts_time") {
      stated[std::string(pair.front())] = pair.back();
      continue;
    }
    ++facts.frames;
    if (const std::optional<double> time = parse_number(pair.back())) times.add(*time);
  }
  const std::string fault = ffprobe.finish();
  if (!stated.contains("width")) fail_to_read_video(path, fault.empty() ? "it has no video stream" : fault);

  const auto value_of = [&](const char* key, double fallback = 0) {
    const double value = positive_value(stated[key]);
    return value > 0 ? value : fallback;
  };
  facts.stored = {static_cast<int>(value_of("width")), static_cast<int>(value_of("height"))};
  facts.playback.pixel_aspect = value_of("sample_aspect_ratio", 1);
  const double rate = value_of("avg_frame_rate", value_of("r_frame_rate", facts.playback.frames_per_second));
  const std::string format = stated["format_name"];
  // The clock of an MPEG stream may jump, and each field of an interlaced frame may have a time of its own.
  facts.playback.frames_per_second = format.starts_with("mpeg") ? rate : mean_rate(rate, times);

  // ffmpeg says nothing of the frames that an AVI file has lost, nor always of an MP4 file or a transport stream that
  // is cut between two frames.
  double length = 0;
  if (format == "avi" && value_of("nb_frames") < kAviWithoutLength)
    length = value_of("nb_frames") * value_of("time_base");
  if (format.starts_with("mov") && static_cast<double>(facts.frames) < value_of("nb_frames"))
    length = value_of("duration");
  const double interval = 1 / facts.playback.frames_per_second;
  if (const double found = times.last - times.first + interval; length - found > 0.75 * interval)
    facts.damage = fmt::format("it has {:.2f} of the {:.2f} seconds that its header states", found, length);
  if (format == "mpegts" && std::ranges::none_of(kTransportPacketSizes, [&](size_t size) { return bytes % size == 0; }))
    facts.damage = "it ends in the middle of a packet";
  return facts;
}

}  // namespace yolamp::data
