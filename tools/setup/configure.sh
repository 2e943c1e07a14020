# shellcheck shell=bash
# Installs what is missing and configures the build folder.

source tools/setup/dependencies.sh
source tools/setup/cuda.sh

# configure ON|OFF, for with or without tests.
configure() {
  local nvcc options extra settings record=$build_dir/CMakeFiles/yolamp-settings
  [[ ! -e $build_dir/CMakeLists.txt ]] || die "BUILD is '$build_dir', which holds sources. Name a folder of its own."
  install_dependencies "$1"
  nvcc=$(choose_toolkit)
  options=(-DYOLAMP_CUDA=OFF)
  [[ -z $nvcc ]] || options=(-DYOLAMP_CUDA=ON "-DCMAKE_CUDA_COMPILER=$nvcc" "-DCMAKE_CUDA_HOST_COMPILER=${CXX:-g++}")
  read -ra extra <<<"${OPTIONS:-}"
  options+=("${extra[@]}")

  # CMake's cache would keep the libraries of another route, and options that are no longer given.
  settings="$route ${CXX:-} ${options[*]}"
  # A new environment's files keep their old dates, so Ninja would not see that they changed.
  [[ $route != conda ]] || settings+=" $(stat -c %Y "$deps_dir/env/yolamp.yml")"
  if [[ ! -f $record || $(<"$record") != "$settings" ]]; then
    rm -rf "$build_dir/CMakeCache.txt" "$build_dir/CMakeFiles" "$build_dir/.ninja_log"
  fi
  cmake -S . -B "$build_dir" -G Ninja "-DYOLAMP_TESTS=$1" "${options[@]}"
  echo "$settings" >"$record"
}
