# What a CPU-only build and its tests need, for machines without root. `make` creates it in .deps/env when it cannot
# use apt, and puts a CUDA toolkit beside it when one is needed: see docs/install.md.
name: yolamp
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cmake>=3.22
  - ninja
  - ccache
  - cli11
  - fmt
  - spdlog>=1.15 # old builds bundle a second copy of fmt
  - nlohmann_json
  - yaml-cpp
  - utfcpp
  - xxhash
  - isa-l # for the CRC-32C of TensorBoard's files
  - openssl # to authenticate the ranks of a job, and for the checksums of downloads
  - libcurl
  - onednn=3=omp*
  - libhwy
  - libzip
  - pugixml
  - libprotobuf
  - onnx # only for its onnx.proto: libonnx wants another protobuf than this OpenCV does
  - libjpeg-turbo
  - libpng
  - libtiff
  - zlib
  - libopencv=4.13=headless*
  - libblas=*=*netlib # OpenCV links a LAPACK that we never call, and OpenBLAS would start a thread on every core
  - gtest
  - libboost-devel
  - ffmpeg # for the tests of video
