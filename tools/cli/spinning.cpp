#include "tools/cli/spinning.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>

#include "common/files.h"
#include "common/resources.h"

namespace yolamp {

void limit_spinning(char** argv) {
  if (!environment("GOMP_SPINCOUNT").empty() || !environment("OMP_WAIT_POLICY").empty() || available_cores() == 1)
    return;
  // Started as an argument of the dynamic loader, /proc/self/exe is the loader.
  if (getauxval(AT_BASE) == 0) return;
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (!error && setenv("GOMP_SPINCOUNT", "1000", 1) == 0) execv(program.c_str(), argv);
}

}  // namespace yolamp
