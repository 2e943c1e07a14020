# Everything but the GPU, which is linked last so that tests can put the simulated one in its place.
file(GLOB sources CONFIGURE_DEPENDS *.cpp cpu/*.cpp cpu/*/*.cpp)
add_library(yolamp_kernels STATIC ${sources})
target_link_libraries(yolamp_kernels PUBLIC yolamp_common PRIVATE deps::dnnl deps::highway OpenMP::OpenMP_CXX)
