#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <string_view>
#include <utility>

// Messages for people. They go to standard error, which leaves standard output to results.
namespace yolamp::log {

enum class Level { info, warning, error };

void write(Level level, std::string_view message);

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

// Appends the log to `path` from now on, starting with what was logged since the last such file.
void copy_to(const std::filesystem::path& path);

// While quiet, nothing is shown or kept: one rank speaks for a whole job.
void set_quiet(bool quiet);

// Shows `line` below the log until the next call or message. Does nothing off a terminal.
void status_line(std::string_view line);

}  // namespace yolamp::log
