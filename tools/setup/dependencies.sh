# shellcheck shell=bash
# Chooses apt or conda as the source of the compiler, the libraries and the linters, and installs them.

source tools/setup/common.sh
source tools/setup/apt.sh
source tools/setup/conda.sh

# environment.yml has the same from conda-forge.
build_packages=(
  g++ cmake ninja-build ccache libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev libyaml-cpp-dev libdnnl-dev
  libzip-dev libjpeg-dev libopencv-imgcodecs-dev libopencv-imgproc-dev libonnx-dev libprotobuf-dev protobuf-compiler
  libhwy-dev libpugixml-dev libpng-dev libtiff-dev zlib1g-dev libutfcpp-dev libxxhash-dev libisal-dev libssl-dev
  libcurl4-openssl-dev
)
test_packages=(libgtest-dev libboost-context-dev libopencv-dnn-dev openmpi-bin libopenmpi-dev mpich libmpich-dev ffmpeg)

# Prints apt, conda or none, given the apt packages that would be needed.
choose_route() {
  case ${DEPS:-auto} in
    apt) apt_is_recent || die "DEPS=apt needs Debian 12, Ubuntu 24.04 or later. Try DEPS=conda." ;&
    conda | none) echo "$DEPS" ;;
    auto)
      if [[ ! -d $deps_dir/env ]] && apt_is_recent &&
        { [[ -z $(apt_missing "$@") ]] || apt_is_allowed || ! conda_program >/dev/null; }; then
        echo apt
      else
        echo conda
      fi
      ;;
    *) die "DEPS is '$DEPS', but must be auto, apt, conda or none." ;;
  esac
}

# use_conda FOLDER [PACKAGE...]: builds from now on with environment.yml and those packages, in that folder.
use_conda() {
  local prefix=$1 package
  route=conda
  conda_environment "$prefix" "$(cat environment.yml && for package in "${@:2}"; do echo "  - $package"; done)"
  export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix
  export CC=$prefix/bin/x86_64-conda-linux-gnu-gcc CXX=$prefix/bin/x86_64-conda-linux-gnu-g++
}

# install_dependencies ON|OFF, with or without those of the tests. Sets `route`, and the environment for CMake.
install_dependencies() {
  local packages=("${build_packages[@]}")
  [[ $1 == OFF ]] || packages+=("${test_packages[@]}")
  route=$(choose_route "${packages[@]}")
  if [[ $route == apt ]]; then
    apt_install "${packages[@]}"
  elif [[ $route == conda ]]; then
    use_conda "$deps_dir/env"
  fi
}

# find_tool COMMAND APT_PACKAGE CONDA_PACKAGE: prints the path of a linter, which it installs if need be.
find_tool() {
  local command=$1 prefix=$deps_dir/$1
  if ! has "$command" && [[ ! -d $prefix && $route == apt ]] && apt_is_allowed; then
    apt_offers "$2" || apt_update
    if apt_offers "$2"; then apt_install "$2"; fi
  fi
  command -v "$command" && return
  [[ $route != none ]] || die "$command is missing, and DEPS=none installs nothing."
  conda_packages "$prefix" "$3"
  echo "$prefix/bin/${command%-[0-9]*}"
}
