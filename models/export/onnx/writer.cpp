#include "models/export/onnx/writer.h"

#include <algorithm>
#include <ranges>

#include "common/error.h"

namespace yolamp::models {

std::string OnnxWriter::new_name(const std::string& stem) {
  std::string name = prefix_ + stem;
  for (int i = 1; !names_.insert(name).second; ++i) name = prefix_ + stem + "_" + std::to_string(i);
  return name;
}

std::string OnnxWriter::rename(const std::string& value, std::string_view name) {
  const auto newest_first = std::views::reverse(model_.nodes);
  const auto last_use = std::ranges::find_if(newest_first, [&](const OnnxNode& node) {
    return node.outputs.front() == value || std::ranges::count(node.inputs, value) > 0;
  });
  require(last_use != newest_first.end() && last_use->outputs.front() == value, "only an unread value is renamed");
  return last_use->outputs.front() = name;
}

std::string OnnxWriter::op(const std::string& type, std::vector<std::string> inputs, OnnxAttributes attributes) {
  const std::string name = new_name(type);
  model_.nodes.push_back({type, name, std::move(inputs), {name + "_output_0"}, std::move(attributes)});
  return model_.nodes.back().outputs.front();
}

std::string OnnxWriter::constant(HostTensor tensor, OnnxType type, const std::string& name) {
  const auto [entry, is_new] =
      model_.constants.try_emplace(name.empty() ? new_name("constant") : name, OnnxConstant{type, std::move(tensor)});
  require(is_new, "each ONNX constant has a name of its own");
  return entry->first;
}

std::string OnnxWriter::integers(const Integers& values) {
  return constant({{std::ssize(values)}, {values.begin(), values.end()}}, OnnxType::i64);
}

std::string OnnxWriter::slice(const std::string& x, int axis, int begin, int end) {
  return op("Slice", {x, integers({begin}), integers({end}), integers({axis})});
}

std::string OnnxWriter::concat(const std::vector<std::string>& values, int axis) {
  return values.size() == 1 ? values.front() : op("Concat", values, {{"axis", axis}});
}

OnnxWriter::Top OnnxWriter::top(const std::string& x, int axis, int count) {
  const std::string values = op("TopK", {x, integers({count})}, {{"axis", axis}});
  OnnxNode& node = model_.nodes.back();
  return {values, node.outputs.emplace_back(node.name + "_output_1")};
}

}  // namespace yolamp::models
