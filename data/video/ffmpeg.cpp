#include "data/video/ffmpeg.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "common/own_process.h"
#include "common/resources.h"
#include "common/stop.h"
#include "common/text.h"
#include "data/readers/problems.h"

namespace yolamp::data {
namespace {

// Cuts a line that is longer than any of interest, so that no output can use up the memory.
std::optional<std::string> line_from(std::FILE* stream) {
  std::array<char, 1024> line{};
  if (stream == nullptr || std::fgets(line.data(), line.size(), stream) == nullptr) return std::nullopt;
  return std::string(trim(line.data()));
}

// Takes a line of the log, such as "[h264 @ 0x5581] [error] Invalid NAL unit size.", and returns its message if it
// tells of a fault. The exit code is no guide, since ffmpeg ends with 0 after most damage.
std::string_view fault_in(std::string_view line) {
  const auto has = [&](std::string_view piece) { return line.find(piece) != std::string_view::npos; };
  // Many webcams cause this error with every frame, and the frames are whole.
  if (has("unable to decode APP fields")) return {};
  if (has("Format not on whitelist")) return "it is not in a video format that is read";
  const bool corrupt = has("Packet corrupt") || has("corrupt input packet") || has("corrupt decoded frame");
  for (const std::string_view level : {"[error] ", "[fatal] ", "[warning] "}) {
    if (!has(level) || (level == "[warning] " && !corrupt)) continue;
    line.remove_prefix(line.find(level) + level.size());
    // Our own message names the file.
    if (line.starts_with("file:") && has(": ")) line.remove_prefix(line.rfind(": ") + 2);
    return line.substr(0, line.find_last_not_of(".! ") + 1);
  }
  return {};
}

// Reads the log to its end, since the program would wait for ever on a full pipe.
std::string first_fault_in(std::FILE* log) {
  std::string fault;
  while (const std::optional<std::string> line = line_from(log)) {
    if (fault.empty()) fault = printable(fault_in(*line), 200);
  }
  return fault;
}

// Gives the child `pipe` as the standard stream `piped`, and `log` as its standard error. Returns an errno, or 0.
int spawn(pid_t& child, std::vector<std::string> words, int pipe, int piped, int log) {
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, pipe, piped);
  posix_spawn_file_actions_adddup2(&streams, log, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&streams, piped == STDIN_FILENO ? STDOUT_FILENO : STDIN_FILENO, "/dev/null", O_RDWR,
                                   0);
  // Ctrl-C reaches the child too, but it must go on until we have ended the video. It ends when its pipe is closed.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const sigset_t ours = stop::signals();
  posix_spawnattr_setsigmask(&attributes, &ours);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error =
      posix_spawnp(&child, words[0].c_str(), &streams, &attributes, null_terminated(words).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&streams);
  return error;
}

}  // namespace

bool has_ffmpeg() {
  const auto starts = [](const char* program) {
    return FfmpegProcess(program, {"-version"}, FfmpegProcess::Pipe::to_read).started();
  };
  static const bool found = starts("ffmpeg") && starts("ffprobe");
  return found;
}

std::string ffmpeg_url(const std::filesystem::path& path) { return "file:" + path.string(); }

// Left alone, ffmpeg would count the machine's cores and not the job's. Each thread also holds frames of its own.
std::string ffmpeg_threads() { return std::to_string(std::min(available_cores(), 8)); }

bool ffmpeg_lists(const std::vector<std::string>& arguments, std::string_view word) {
  FfmpegProcess ffmpeg("ffmpeg", arguments, FfmpegProcess::Pipe::to_read);
  while (const std::optional<std::string> line = ffmpeg.read_line()) {
    if (line->find(word) != std::string::npos) return true;
  }
  return false;
}

void FfmpegProcess::CloseStream::operator()(std::FILE* stream) const {
  static_cast<void>(std::fclose(stream));  // NOLINT(cppcoreguidelines-owning-memory): Stream owns it
}

FfmpegProcess::FfmpegProcess(const std::string& program, const std::vector<std::string>& arguments, Pipe pipe)
    : program_(program) {
  // The end for reading comes first.
  const auto open_pipe = [] {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return std::pair<Stream, Stream>();
    return std::pair(Stream(fdopen(ends[0], "r")), Stream(fdopen(ends[1], "w")));
  };
  auto [ours, theirs] = open_pipe();
  auto [log, their_log] = open_pipe();
  if (!ours || !theirs || !log || !their_log) {
    start_error_ = errno;
    return;
  }
  if (pipe == Pipe::to_write) std::swap(ours, theirs);

  std::vector<std::string> words{program, "-hide_banner", "-loglevel", "level+warning"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  pid_t child = -1;
  start_error_ = spawn(child, std::move(words), fileno(theirs.get()),
                       pipe == Pipe::to_write ? STDIN_FILENO : STDOUT_FILENO, fileno(their_log.get()));
  if (start_error_ != 0) return;
  child_ = child;
  pipe_ = std::move(ours);
  first_fault_ = std::async(std::launch::async, [stream = std::move(log)] { return first_fault_in(stream.get()); });
}

FfmpegProcess::~FfmpegProcess() {
  if (!started()) return;
  kill(child_, SIGKILL);
  pipe_.reset();
  waitpid(child_, nullptr, 0);
}

std::optional<std::string> FfmpegProcess::read_line() { return line_from(pipe_.get()); }

bool FfmpegProcess::read(std::span<uint8_t> bytes) {
  return pipe_ && std::fread(bytes.data(), 1, bytes.size(), pipe_.get()) == bytes.size();
}

bool FfmpegProcess::write(std::span<const uint8_t> bytes) {
  return pipe_ && std::fwrite(bytes.data(), 1, bytes.size(), pipe_.get()) == bytes.size() &&
         std::fflush(pipe_.get()) == 0;
}

std::string FfmpegProcess::finish() {
  if (!started()) return fmt::format("{} could not be started: {}", program_, std::strerror(start_error_));
  pipe_.reset();
  int status = 0;
  waitpid(std::exchange(child_, -1), &status, 0);
  std::string fault = first_fault_.get();
  if (WIFSIGNALED(status)) return fmt::format("{} was ended by a signal ({})", program_, strsignal(WTERMSIG(status)));
  if (!fault.empty() || WEXITSTATUS(status) == 0) return fault;
  return fmt::format("{} ended with exit code {}", program_, WEXITSTATUS(status));
}

}  // namespace yolamp::data
