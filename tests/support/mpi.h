#pragma once

#include <cstdlib>

#include "tests/support/program.h"

// Command lines that start MPI jobs which keep to shared memory and the loopback interface.
namespace yolamp::testing {

inline bool has_program(const std::string& name) {
  return std::system(("command -v " + name + " >/dev/null").c_str()) == 0;
}

inline Words open_mpi(int tasks) {
  return {"env",
          "OMPI_ALLOW_RUN_AS_ROOT=1",
          "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
          "OMPI_MCA_pml=ob1",
          "OMPI_MCA_btl=self,vader",
          "OMPI_MCA_oob_tcp_if_include=lo",
          "OMPI_MCA_mpi_yield_when_idle=1",
          "mpirun.openmpi",
          "--oversubscribe",
          "--bind-to",
          "none",
          "-np",
          std::to_string(tasks)};
}

inline Words mpich(int tasks) {
  return {"env", "UCX_TLS=self,posix", "mpiexec.mpich", "-launcher", "fork", "-iface", "lo",
          "-n",  std::to_string(tasks)};
}

#define SKIP_WITHOUT_OPEN_MPI() \
  if (!::yolamp::testing::has_program("mpirun.openmpi")) GTEST_SKIP() << "needs Open MPI (apt install openmpi-bin)"
#define SKIP_WITHOUT_MPICH() \
  if (!::yolamp::testing::has_program("mpiexec.mpich")) GTEST_SKIP() << "needs MPICH (apt install mpich)"

}  // namespace yolamp::testing
