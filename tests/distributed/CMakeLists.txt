add_executable(rank-program program/rank_program.cpp)
target_link_libraries(rank-program PRIVATE yolamp_trainer)
set_target_properties(rank-program PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
