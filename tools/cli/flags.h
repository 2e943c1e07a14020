#pragma once

#include "tools/commands/commands.h"

namespace yolamp::tools {

struct Invocation {
  options::OptionValues values;
  bool json = false;
  std::vector<std::string> assignments;  // the key=value words among the flags
  std::string help;                      // if it was asked for
};

// `flags` come after the command's name. What does not parse is a usage error, and so is a key=value word unless
// `takes_assignments`.
Invocation parse_flags(const Command& command, std::vector<std::string> flags, bool takes_assignments);

}  // namespace yolamp::tools
