#pragma once

#include <optional>

#include "tools/cli/ultralytics_settings.h"
#include "trainer/options/option_values.h"

// Ultralytics' command lines and config files, as another way to fill in our options.
namespace yolamp::tools::ultralytics {

// `yolamp [TASK] MODE key=value ... [FLAGS]`.
struct CommandLine {
  std::string command;  // ours
  Settings settings;    // those that were typed, and those of cfg=
  std::vector<std::string> flags;
};

// Empty if the arguments are in our own form, which has nothing but a command before its first flag.
std::optional<CommandLine> read_command_line(std::span<const std::string> arguments);

// Sets the options that flags have not set, and applies Ultralytics' defaults. `later` are the key=value words that
// stood among the flags. The file of --config is taken as that of cfg= is.
void fill_from_command_line(options::OptionValues& values, CommandLine line, std::span<const std::string> later);

// Sets the options of `command` that flags have not set, from an args.yaml or default.yaml.
void fill_from_config(options::OptionValues& values, std::string_view command, const Yaml& file);

}  // namespace yolamp::tools::ultralytics
