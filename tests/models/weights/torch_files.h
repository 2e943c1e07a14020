#pragma once

#include <zip.h>

#include <map>

#include "common/files.h"
#include "models/weights/weights_file.h"
#include "tests/models/weights/bytes.h"

// Writes PyTorch checkpoints.
namespace yolamp::testing::torch_files {

using Strings = std::vector<std::string>;
using Sizes = std::vector<int64_t>;
using Records = std::map<std::string, std::string>;

// Each of these gives the opcodes that leave one value on a pickle's stack.
inline std::string concatenate(const Strings& pieces) {
  std::string all;
  for (const std::string& piece : pieces) all += piece;
  return all;
}
inline std::string text(const std::string& value) {
  return "X" + raw<uint32_t>({static_cast<uint32_t>(value.size())}) + value;
}
inline std::string integer(int64_t value) { return "\x8a\x08" + raw<int64_t>({value}); }
inline std::string list(const Strings& items) { return "](" + concatenate(items) + "e"; }
inline std::string tuple(const Strings& items) { return "(" + concatenate(items) + "t"; }
inline std::string entry(const std::string& key, const std::string& value) { return text(key) + value; }
inline std::string dict(const Strings& entries) { return "}(" + concatenate(entries) + "u"; }
inline std::string call(const std::string& global, const Strings& arguments) {
  return "c" + global + "\n" + tuple(arguments) + "R";
}
inline std::string ordered(const Strings& entries) {
  return call("collections\nOrderedDict", {}) + "(" + concatenate(entries) + "u";
}
inline std::string module(const Strings& attributes, const std::string& global = "models.yolo\nModel") {
  return "c" + global + "\n)\x81" + dict(attributes) + "b";
}

inline std::string sizes(const Sizes& values) {
  Strings items;
  for (const int64_t value : values) items.push_back(integer(value));
  return tuple(items);
}

inline std::string tensor(const Sizes& shape, const Sizes& strides, int64_t offset = 0,
                          const std::string& type = "Float") {
  const std::string storage =
      tuple({text("storage"), "ctorch\n" + type + "Storage\n", text("0"), text("cuda:0"), integer(6)}) + "Q";
  return call("torch._utils\n_rebuild_tensor_v2",
              {storage, integer(offset), sizes(shape), sizes(strides), "\x89", ordered({})});
}

class TorchCheckpoint : public ::testing::Test {
 protected:
  std::string archive(const Records& records, int method = ZIP_CM_STORE) const {
    const std::filesystem::path path = folder_ / "made.zip";
    zip_t* file = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
    require(file != nullptr, "a test archive opens");
    for (const auto& [name, bytes] : records) {
      const zip_int64_t index =
          zip_file_add(file, ("best/" + name).c_str(), zip_source_buffer(file, bytes.data(), bytes.size(), 0), 0);
      require(index >= 0 && zip_set_file_compression(file, index, method, 1) == 0, "a test record is added");
    }
    require(zip_close(file) == 0, "a test archive is written");
    return read_file(path, ErrorKind::internal);
  }

  static Records records(const std::string& root, const std::string& storage = raw<float>({0, 1, 2, 3, 4, 5})) {
    return {{"data.pkl", "\x80\x02" + root + "."}, {"data/0", storage}, {"byteorder", "little"}};
  }

  Weights read_bytes(const std::string& bytes) const { return read_weights(folder_.write("x.pt", bytes)); }
  Weights read(const std::string& root) const { return read_bytes(archive(records(root))); }
  HostTensor read_tensor(const std::string& value) const { return read(dict({entry("w", value)})).tensors.at("w"); }

  ::testing::AssertionResult refuses_bytes(const std::string& bytes, std::string_view cause) const {
    return fails_with([&] { read_bytes(bytes); }, ErrorKind::data, {"x.pt: ", cause});
  }
  ::testing::AssertionResult refuses(const std::string& root, std::string_view cause) const {
    return refuses_bytes(archive(records(root)), cause);
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace yolamp::testing::torch_files
