#pragma once

#include <filesystem>
#include <variant>

#include "models/weights/host_tensor.h"

// As much of an ONNX file as export uses, in plain structs, so that one source file alone sees protobuf.
namespace yolamp::models {

// The values are those of TensorProto.DataType.
enum class OnnxType { f32 = 1, u8 = 2, i8 = 3, i32 = 6, i64 = 7, f16 = 10 };

// Held as floats whatever its type, so integers must stay below 2^24.
struct OnnxConstant {
  OnnxType type = OnnxType::f32;
  HostTensor tensor;
};

using Integers = std::vector<int64_t>;
using OnnxAttributes = std::map<std::string, std::variant<int64_t, float, std::string, Integers>>;

struct OnnxNode {
  std::string op;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  OnnxAttributes attributes;

  bool operator==(const OnnxNode&) const = default;
};

// A size, or the name of one that is known only when the model runs.
using OnnxDimension = std::variant<int64_t, std::string>;

struct OnnxPort {
  std::string name;
  OnnxType type = OnnxType::f32;
  std::vector<OnnxDimension> shape;
};

struct OnnxModel {
  int opset = 0;
  OnnxPort input;
  std::vector<OnnxPort> outputs;
  std::vector<OnnxNode> nodes;  // in the order that they run
  std::map<std::string, OnnxConstant> constants;
  std::map<std::string, std::string> metadata;
};

// Atomically, with the lowest IR version that the opset allows. The same model gives the same bytes.
void write_onnx(const std::filesystem::path& path, const OnnxModel& model);

// Only for files of write_onnx(): whatever it cannot read is an internal error.
OnnxModel read_onnx(const std::filesystem::path& path);

}  // namespace yolamp::models
