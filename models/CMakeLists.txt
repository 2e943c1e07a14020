yolamp_layer(yolamp_models)
target_link_libraries(yolamp_models PUBLIC yolamp_kernels PRIVATE deps::zip onnx_classes)
