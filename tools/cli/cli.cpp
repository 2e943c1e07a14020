#include "tools/cli/cli.h"

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "common/log.h"
#include "common/resources.h"
#include "common/text.h"
#include "common/version.h"
#include "tools/cli/flags.h"
#include "trainer/amp/restart.h"

namespace yolamp::tools {
namespace {

std::string usage(std::span<const Command> commands) {
  std::string text = "yolamp trains YOLO detectors.\n\nUsage: yolamp COMMAND [FLAGS]\n\n";
  for (const Command& command : commands) text += fmt::format("  {:<10} {}\n", command.name, command.summary);
  return text + "\n'yolamp COMMAND --help' lists a command's flags.\n";
}

bool try_to_print(const std::string& text) { return std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0; }

Output run_command(const Command& command, const options::OptionValues& values) {
  try {
    return command.run(values);
  } catch (const Error& error) {
    if (!command.restarts_itself) amp::restart_after_engine_crash(error);
    throw;
  }
}

// Runs the command, and returns its standard output.
std::string dispatch(const std::vector<std::string>& arguments) {
  const std::vector<Command> commands{train_command(),      val_command(),   detect_command(), export_command(),
                                      check_data_command(), bench_command(), doctor_command()};
  if (arguments.empty()) fail(ErrorKind::usage, "a command is needed.\n{}", usage(commands));
  const std::string& name = arguments.front();
  if (name == "--help" || name == "-h" || name == "help") return usage(commands);
  if (std::ranges::count(arguments, "--version") > 0) return fmt::format("yolamp {}\n", version());
  std::vector<std::string> names;
  for (const Command& command : commands) {
    names.emplace_back(command.name);
    if (command.name != name) continue;
    Invocation invocation = parse_flags(command, {arguments.begin() + 1, arguments.end()});
    if (!invocation.help.empty()) return invocation.help;
    if (invocation.values.is_set("config") && invocation.values.flag("config"))
      invocation.values.fill_from(Yaml::load(invocation.values.text("config"), ErrorKind::usage));
    const Output output = run_command(command, invocation.values);
    const std::string& text = invocation.json ? output.json : output.text;
    if (!output.error) return text;
    // A terminal that has hung up cannot be written to, and that must not hide the exit code of a run that has saved.
    static_cast<void>(try_to_print(text));
    throw Error(*output.error);
  }
  fail(ErrorKind::usage, "unknown command '{}'.{} The commands are: {}.", name, did_you_mean(name, names), join(names));
}

int report(ErrorKind kind, std::string_view message) {
  log::write(kind == ErrorKind::stopped ? log::Level::info : log::Level::error, message);
  if (kind == ErrorKind::internal)
    log::info("This is a bug in yolamp {}. Please report it, with the command line.", version());
  return exit_code(kind);
}

}  // namespace

int run_cli(const std::vector<std::string>& arguments) {
  // A closed pipe or a file-size limit should be an error that we can handle, not the end of a run.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  prepare_main_thread();
  try {
    if (!try_to_print(dispatch(arguments))) fail(ErrorKind::write, "cannot write to standard output.");
    return 0;
  } catch (const Error& error) {
    return report(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorKind::device, "Out of memory. Use a smaller --batch-size or --imgsz, or no --cache.");
  } catch (const std::exception& error) {
    return report(ErrorKind::internal, error.what());
  }
}

}  // namespace yolamp::tools
