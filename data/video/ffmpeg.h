#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

// Videos are read and written by the ffmpeg and ffprobe on the PATH, so that no codec is linked or shipped.
namespace yolamp::data {

constexpr std::string_view kInstallFfmpeg =
    "Install ffmpeg 4 or later, with 'apt install ffmpeg' or 'conda install -c conda-forge ffmpeg'";

// Whether both programs are there.
bool has_ffmpeg();

// How ffmpeg is told of a file, so that no name is taken for an option or a protocol.
std::string ffmpeg_url(const std::filesystem::path& path);

// The number of threads for one decoder or encoder, as an argument.
std::string ffmpeg_threads();

// A running ffmpeg or ffprobe. It is killed if it is destroyed before finish().
class FfmpegProcess {
 public:
  enum class Pipe { to_read, to_write };

  // No shell sees `arguments`. If the program cannot be started, it reads and writes nothing and finish() says why.
  FfmpegProcess(const std::string& program, const std::vector<std::string>& arguments, Pipe pipe);
  FfmpegProcess(const FfmpegProcess&) = delete;
  FfmpegProcess& operator=(const FfmpegProcess&) = delete;
  ~FfmpegProcess();

  bool started() const { return child_ > 0; }
  // Empty at the end of the output.
  std::optional<std::string> read_line();
  // These return whether all the bytes passed.
  bool read(std::span<uint8_t> bytes);
  bool write(std::span<const uint8_t> bytes);

  // Closes the pipe and waits. Returns the first fault that the program reported, or an empty string.
  std::string finish();

 private:
  struct CloseStream {
    void operator()(std::FILE* stream) const;
  };
  using Stream = std::unique_ptr<std::FILE, CloseStream>;

  std::string program_;
  pid_t child_ = -1;
  int start_error_ = 0;
  Stream pipe_;
  std::future<std::string> first_fault_;
};

// Whether a line of what `ffmpeg ARGUMENTS` prints has `word`. This tells what the installed version can do.
bool ffmpeg_lists(const std::vector<std::string>& arguments, std::string_view word);

}  // namespace yolamp::data
