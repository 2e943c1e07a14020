#include "models/export/onnx/model.h"

#include <onnx.pb.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "common/files.h"
#include "common/text.h"
#include "common/version.h"
#include "kernels/tensor.h"
#include "models/weights/element_type.h"

namespace yolamp::models {
namespace {

// That of the ONNX release which brought the opset. Runtimes refuse an IR version that is newer than they are.
int ir_version(int opset) { return opset <= 11 ? 6 : opset <= 14 ? 7 : opset <= 18 ? 8 : opset <= 20 ? 9 : 10; }

template <class Integer>
void store_integers(std::span<const float> values, char* bytes) {
  const std::vector<Integer> integers(values.begin(), values.end());
  std::memcpy(bytes, integers.data(), integers.size() * sizeof(Integer));
}

template <DType kType>
void store_floats(std::span<const float> values, char* bytes) {
  kernels::from_floats(values, kType, bytes);
}

struct Encoding {
  OnnxType type;
  std::string_view safetensors_name;
  void (*store)(std::span<const float> values, char* bytes);

  const ElementType& element() const { return *find_safetensors_type(safetensors_name); }
};

const Encoding& encoding_of(OnnxType type) {
  static constexpr auto kEncodings = std::to_array<Encoding>({
      {OnnxType::f32, "F32", store_floats<DType::f32>},
      {OnnxType::f16, "F16", store_floats<DType::f16>},
      {OnnxType::u8, "U8", store_integers<uint8_t>},
      {OnnxType::i8, "I8", store_integers<int8_t>},
      {OnnxType::i32, "I32", store_integers<int32_t>},
      {OnnxType::i64, "I64", store_integers<int64_t>},
  });
  const auto* found = std::ranges::find(kEncodings, type, &Encoding::type);
  require(found != kEncodings.end(), "an ONNX constant has a known type");
  return *found;
}

void encode(const OnnxConstant& constant, onnx::TensorProto& proto) {
  const std::vector<float>& values = constant.tensor.values;
  proto.set_data_type(static_cast<int>(constant.type));
  for (const int64_t size : constant.tensor.shape) proto.add_dims(size);
  std::string& bytes = *proto.mutable_raw_data();
  const Encoding& encoding = encoding_of(constant.type);
  bytes.resize(values.size() * encoding.element().size);
  if (!values.empty()) encoding.store(values, bytes.data());
}

OnnxConstant decode(const onnx::TensorProto& proto) {
  OnnxConstant constant{static_cast<OnnxType>(proto.data_type()), {{proto.dims().begin(), proto.dims().end()}, {}}};
  const ElementType& type = encoding_of(constant.type).element();
  const std::optional<size_t> count = element_count(constant.tensor.shape);
  require(count && *count * type.size == proto.raw_data().size(), "an ONNX constant's bytes fill its shape");
  constant.tensor.values.resize(*count);
  if (*count > 0) type.load(proto.raw_data().data(), 1, constant.tensor.values);
  return constant;
}

void encode(const OnnxNode& node, onnx::NodeProto& proto) {
  proto.set_op_type(node.op);
  proto.set_name(node.name);
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, value] : node.attributes) {
    onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(*integer);
    } else if (const auto* number = std::get_if<float>(&value)) {
      attribute.set_type(onnx::AttributeProto::FLOAT);
      attribute.set_f(*number);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      attribute.set_type(onnx::AttributeProto::STRING);
      attribute.set_s(*text);
    } else {
      attribute.set_type(onnx::AttributeProto::INTS);
      for (const int64_t item : std::get<Integers>(value)) attribute.add_ints(item);
    }
  }
}

OnnxNode decode(const onnx::NodeProto& proto) {
  OnnxNode node{proto.op_type(),
                proto.name(),
                {proto.input().begin(), proto.input().end()},
                {proto.output().begin(), proto.output().end()}};
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    auto& value = node.attributes[attribute.name()];
    if (attribute.type() == onnx::AttributeProto::INT) {
      value = attribute.i();
    } else if (attribute.type() == onnx::AttributeProto::FLOAT) {
      value = attribute.f();
    } else if (attribute.type() == onnx::AttributeProto::STRING) {
      value = attribute.s();
    } else {
      require(attribute.type() == onnx::AttributeProto::INTS, "an ONNX attribute has a known type");
      value = Integers(attribute.ints().begin(), attribute.ints().end());
    }
  }
  return node;
}

void encode(const OnnxPort& port, onnx::ValueInfoProto& proto) {
  proto.set_name(port.name);
  onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(port.type));
  for (const OnnxDimension& dimension : port.shape) {
    if (const auto* size = std::get_if<int64_t>(&dimension)) {
      type.mutable_shape()->add_dim()->set_dim_value(*size);
    } else {
      type.mutable_shape()->add_dim()->set_dim_param(std::get<std::string>(dimension));
    }
  }
}

OnnxPort decode(const onnx::ValueInfoProto& proto) {
  const onnx::TypeProto::Tensor& type = proto.type().tensor_type();
  OnnxPort port{proto.name(), static_cast<OnnxType>(type.elem_type())};
  for (const auto& dimension : type.shape().dim()) {
    if (dimension.has_dim_value()) {
      port.shape.emplace_back(dimension.dim_value());
    } else {
      port.shape.emplace_back(dimension.dim_param());
    }
  }
  return port;
}

}  // namespace

void write_onnx(const std::filesystem::path& path, const OnnxModel& model) {
  onnx::ModelProto proto;
  proto.set_ir_version(ir_version(model.opset));
  proto.add_opset_import()->set_version(model.opset);
  proto.set_producer_name("yolamp");
  proto.set_producer_version(std::string(version()));
  for (const auto& [key, value] : model.metadata) {
    onnx::StringStringEntryProto& entry = *proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  onnx::GraphProto& graph = *proto.mutable_graph();
  graph.set_name("detector");
  encode(model.input, *graph.add_input());
  for (const OnnxPort& output : model.outputs) encode(output, *graph.add_output());
  for (const OnnxNode& node : model.nodes) encode(node, *graph.add_node());
  for (const auto& [name, constant] : model.constants) {
    onnx::TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(name);
    encode(constant, tensor);
  }
  if (const size_t size = proto.ByteSizeLong(); size > INT_MAX) {
    fail(ErrorKind::write, "{}: the model takes {}, and an ONNX file holds 2 GiB at most. Try --half or --dynamic.",
         path.string(), format_bytes(size));
  }
  write_atomically(path, proto.SerializeAsString());
}

OnnxModel read_onnx(const std::filesystem::path& path) {
  onnx::ModelProto proto;
  require(proto.ParseFromString(read_file(path, ErrorKind::write)), "an exported file parses as ONNX");
  const onnx::GraphProto& graph = proto.graph();
  require(proto.opset_import_size() == 1 && graph.input_size() == 1 && graph.output_size() >= 1,
          "an exported file has one opset, one input and an output");
  OnnxModel model{static_cast<int>(proto.opset_import(0).version()), decode(graph.input(0))};
  for (const onnx::ValueInfoProto& output : graph.output()) model.outputs.push_back(decode(output));
  for (const onnx::NodeProto& node : graph.node()) model.nodes.push_back(decode(node));
  for (const onnx::TensorProto& tensor : graph.initializer()) model.constants[tensor.name()] = decode(tensor);
  for (const onnx::StringStringEntryProto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  return model;
}

}  // namespace yolamp::models
