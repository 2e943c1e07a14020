#pragma once

#include <zip.h>

#include <filesystem>
#include <map>

#include "common/error.h"
#include "tests/models/weights/raw.h"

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

// Element `index` of the storage.
inline std::string scalar(int index) { return tensor({}, {}, index); }

inline std::string parameters(int index) {
  const std::string parameter = call("torch._utils\n_rebuild_parameter", {scalar(index), "\x88", ordered({})});
  return entry("_parameters", ordered({entry("weight", parameter), entry("bias", "N")}));
}

inline std::string whole_checkpoint() {
  const std::string child =
      module({parameters(1),
              entry("_buffers", dict({entry("anchors", tensor({1, 2}, {2, 1}, 2)), entry("anchor_grid", scalar(0)),
                                      entry("num_batches_tracked", scalar(0))}))});
  const std::string layer =
      list({list({integer(-1), integer(6)}), integer(1), text("nn.Upsample"), list({"N", "\x89", text("a, b")})});
  const std::string yaml =
      dict({entry("nc", integer(2)), entry("width_multiple", "G" + raw<uint64_t>({0xD03F})),
            entry("scales", dict({entry("n", list({integer(1)}))})), entry("head", list({layer, layer})),
            entry("yaml_file", call("pathlib\nWindowsPath", {text("C:")}))});
  const std::string model =
      module({entry("_modules", ordered({entry("model", module({entry("_modules", dict({entry("24", child)}))}))})),
              entry("yaml", yaml), entry("names", dict({integer(1) + integer(7), integer(0) + text("cat")}))});
  return dict(
      {entry("best_fitness", call("numpy.core.multiarray\nscalar", {call("numpy\ndtype", {text("f8")}) + ")b"})),
       entry("model", model), entry("ema", "N"), entry("opt", dict({entry("imgsz", integer(416))}))});
}

inline Records records(const std::string& root, const std::string& storage = raw<float>({0, 1, 2, 3, 4, 5})) {
  return {{"data.pkl", "\x80\x02" + root + "."}, {"data/0", storage}, {"byteorder", "little"}};
}

inline void write_archive(const std::filesystem::path& path, const Records& records, int method = ZIP_CM_STORE) {
  zip_t* file = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  require(file != nullptr, "a test archive opens");
  for (const auto& [name, bytes] : records) {
    const zip_int64_t index =
        zip_file_add(file, ("best/" + name).c_str(), zip_source_buffer(file, bytes.data(), bytes.size(), 0), 0);
    require(index >= 0 && zip_set_file_compression(file, index, method, 1) == 0, "a test record is added");
  }
  require(zip_close(file) == 0, "a test archive is written");
}

}  // namespace yolamp::testing::torch_files
