# ONNX's protobuf classes, generated from its schema: conda-forge's libonnx wants another protobuf than its OpenCV does.
find_program(PROTOC protoc REQUIRED)
get_filename_component(protobuf_prefix ${PROTOC}/../.. ABSOLUTE)
file(GLOB python_packages ${protobuf_prefix}/lib/python3*/site-packages)
find_file(ONNX_SCHEMA onnx/onnx.proto HINTS ${python_packages} REQUIRED)
yolamp_find(protobuf HEADER google/protobuf/message_lite.h LIBRARIES protobuf-lite)
# Since its release 22, protobuf's headers call into Abseil, and its CMake package says which parts.
if(EXISTS ${protobuf_INCLUDE_DIR}/google/protobuf/runtime_version.h)
  find_package(Protobuf CONFIG REQUIRED)
  target_link_libraries(deps::protobuf INTERFACE protobuf::libprotobuf-lite)
endif()

# While configuring, so that the linter finds the header without a build.
set(generated ${PROJECT_BINARY_DIR}/onnx)
get_filename_component(schema_folder ${ONNX_SCHEMA} DIRECTORY)
file(MAKE_DIRECTORY ${generated}/new)
execute_process(COMMAND ${PROTOC} --proto_path=${schema_folder} --cpp_out=lite:${generated}/new ${ONNX_SCHEMA}
                COMMAND_ERROR_IS_FATAL ANY)
foreach(name onnx.pb.h onnx.pb.cc)
  file(COPY_FILE ${generated}/new/${name} ${generated}/${name} ONLY_IF_DIFFERENT)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROTOC} ${ONNX_SCHEMA})

add_library(onnx_classes STATIC ${generated}/onnx.pb.cc)
target_include_directories(onnx_classes SYSTEM PUBLIC ${generated})
target_compile_options(onnx_classes PRIVATE -O1 -w)
target_link_libraries(onnx_classes PUBLIC deps::protobuf)
