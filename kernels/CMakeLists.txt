# Everything but the GPU, which is linked last so that tests can put the simulated one in its place.
file(GLOB sources CONFIGURE_DEPENDS *.cpp cpu/*.cpp cpu/*/*.cpp)
add_library(yolamp_kernels STATIC ${sources})
target_link_libraries(yolamp_kernels PUBLIC yolamp_common PRIVATE deps::dnnl deps::highway OpenMP::OpenMP_CXX)
# Each further instruction set would add compile time and serve almost no machine.
target_compile_definitions(yolamp_kernels PRIVATE "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR)")
