#pragma once

#include <filesystem>

#include "models/weights/host_tensor.h"

namespace yolamp {

struct Safetensors {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
};

// Every numeric dtype is converted to float. A damaged or cut-off file is a data error.
Safetensors read_safetensors(const std::filesystem::path& path);

// As F32, atomically. The same content gives the same bytes.
void write_safetensors(const std::filesystem::path& path, const Safetensors& content);

}  // namespace yolamp
