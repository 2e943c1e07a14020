#include "tools/cli/cli.h"
#include "tools/cli/spinning.h"

int main(int argc, char** argv) {
  yolamp::limit_spinning(argv);
  return yolamp::run_cli({argv + 1, argv + argc});
}
