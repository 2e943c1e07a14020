# With an old glibc, another package finds later that -pthread works, and caches that. A second run of CMake would then
# add the flag, compile everything again, and refuse the precompiled header. Linking libpthread is enough.
set(THREADS_HAVE_PTHREAD_ARG OFF)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

# Finds a dependency by its header and libraries. On Debian, these either have no CMake package or have one that needs
# much else installed.
function(yolamp_find target)
  cmake_parse_arguments(ARG "" "HEADER;SUFFIX" "LIBRARIES" ${ARGN})
  find_path(${target}_INCLUDE_DIR ${ARG_HEADER} PATH_SUFFIXES ${ARG_SUFFIX} REQUIRED)
  add_library(deps::${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::${target} INTERFACE ${${target}_INCLUDE_DIR})
  foreach(library IN LISTS ARG_LIBRARIES)
    find_library(${library}_LIBRARY ${library} REQUIRED)
    target_link_libraries(deps::${target} INTERFACE ${${library}_LIBRARY})
  endforeach()
endfunction()

yolamp_find(yaml HEADER yaml-cpp/parser.h LIBRARIES yaml-cpp)
yolamp_find(utfcpp HEADER utf8.h SUFFIX utf8cpp)
yolamp_find(xxhash HEADER xxhash.h LIBRARIES xxhash)
yolamp_find(isal HEADER isa-l/crc.h LIBRARIES isal)
yolamp_find(crypto HEADER openssl/hmac.h LIBRARIES crypto)
yolamp_find(curl HEADER curl/curl.h) # the library is opened on first use
yolamp_find(dnnl HEADER oneapi/dnnl/dnnl.hpp LIBRARIES dnnl)
yolamp_find(highway HEADER hwy/highway.h LIBRARIES hwy)
yolamp_find(zip HEADER zip.h LIBRARIES zip)
yolamp_find(pugixml HEADER pugixml.hpp LIBRARIES pugixml)
yolamp_find(jpeg HEADER jpeglib.h LIBRARIES jpeg)
yolamp_find(png HEADER png.h LIBRARIES png z)
yolamp_find(tiff HEADER tiffio.h LIBRARIES tiff)
yolamp_find(opencv HEADER opencv2/imgcodecs.hpp SUFFIX opencv4 LIBRARIES opencv_imgcodecs opencv_imgproc opencv_core)
