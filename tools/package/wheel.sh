# shellcheck shell=bash
# Packs a wheel. Its commands are the executables themselves, so no Python starts with them or stands between them and
# a signal.

# Prints what the extra `cuda` brings for CUDA's major version, where 0 is a build for the CPU alone.
cuda_requirements() {
  case $1 in
    # cuDNN 9.10 is the last that runs on Pascal and Volta.
    12) printf '%s\n' 'nvidia-cudnn-cu12>=9.8,<9.11' nvidia-cublas-cu12 nvidia-cuda-nvrtc-cu12 'nvidia-nccl-cu12>=2.13,<3' ;;
    13) printf '%s\n' 'nvidia-cudnn-cu13>=9.12,<10' 'nvidia-cublas>=13,<14' 'nvidia-cuda-nvrtc>=13,<14' 'nvidia-nccl-cu13<3' ;;
  esac
}

# wheel_metadata VERSION MAJOR LICENCE_FOLDER
wheel_metadata() {
  printf '%s\n' 'Metadata-Version: 2.4' 'Name: yolamp' "Version: $1" 'Summary: Trains YOLO object detectors, without PyTorch'
  find "$3" -type f -printf 'License-File: %P\n' | LC_ALL=C sort
  [[ $2 == 0 ]] || echo 'Provides-Extra: cuda'
  cuda_requirements "$2" | sed 's/.*/Requires-Dist: &; extra == "cuda"/'
}

# pack_wheel ROOT VERSION MAJOR FOLDER: moves ROOT's bin/, its licenses/ and the rest, which is installed under the
# environment's prefix, into a wheel in FOLDER.
pack_wheel() {
  local root=$1 version=$2+cu$3 tree=$1.wheel data info
  [[ $3 != 0 ]] || version=$2+cpu
  data=$tree/yolamp-$version.data info=$tree/yolamp-$version.dist-info
  mkdir -p "$data" "$info" "$4"
  mv "$root/bin" "$data/scripts"
  mv "$root/licenses" "$info/licenses"
  mv "$root" "$data/data"
  chmod -R go=rX "$tree"
  wheel_metadata "$version" "$3" "$info/licenses" >"$info/METADATA"
  # verify.sh holds every file to this glibc.
  printf '%s\n' 'Wheel-Version: 1.0' 'Generator: yolamp' 'Root-Is-Purelib: false' 'Tag: py3-none-manylinux_2_28_x86_64' \
    >"$info/WHEEL"
  # It is packed apart, so that an interrupted run leaves no part of a wheel in FOLDER.
  mkdir "$tree.packed"
  python -m wheel pack "$tree" --dest-dir "$tree.packed" >/dev/null
  mv "$tree.packed"/*.whl "$4"
  echo "$4/yolamp-$version-py3-none-manylinux_2_28_x86_64.whl"
}
