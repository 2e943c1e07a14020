#include "models/graph/architecture.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/folders.h"
#include "common/text.h"
#include "models/graph/module.h"
#include "models/heads/modules.h"

namespace yolamp::models {
namespace {

constexpr int64_t kMaxParameters = 2'000'000'000;
constexpr std::string_view kScales = "nsmlx";

void check_keys(const Yaml& root) {
  root.allow_only(
      std::vector<std::string>{"nc",       "depth_multiple", "width_multiple",  "channel_multiple", "scales",
                               "scale",    "anchors",        "activation",      "backbone",         "head",
                               "ch",       "inplace",        "names",           "channels",         "yaml_file",
                               "end2end",  "reg_max",        "sppf_activation", "separable_head",   "class_channels",
                               "kpt_shape"});
  for (const Yaml& key : root.keys()) {
    if (root.at(key.text()).is_null() && key.text() != "activation") key.fail("'{}' has no value.", key.text());
  }
}

double multiple(const Yaml& value) {
  if (value.number() <= 0 || value.number() > 100) value.fail("a multiple must be above 0 and at most 100.");
  return value.number();
}

ModelStyle read_style(const Yaml& root, bool ultralytics_schema) {
  ModelStyle style{.ultralytics_schema = ultralytics_schema, .sppf_activations = sppf_activations(root)};
  const Yaml* chosen = root.find("scale");
  std::string scale = chosen != nullptr && !chosen->is_null() ? chosen->text() : "";
  const Yaml* scales = root.find("scales");
  if (scales != nullptr) {
    if (scales->keys().empty()) scales->fail("'scales' is empty.");
    if (scale.empty()) scale = scales->keys().front().text();
    const Yaml& row = scales->at(scale);
    if (row.items().size() < 2) row.fail("a scale is [depth, width] or [depth, width, max channels].");
    style.depth = multiple(row.items()[0]);
    style.width = multiple(row.items()[1]);
    if (row.items().size() > 2) style.max_channels = integer_in(row.items()[2], "the most channels", 1, 1 << 16);
  }
  if (scales == nullptr || !ultralytics_schema) {
    if (const Yaml* depth = root.find("depth_multiple")) style.depth = multiple(*depth);
    if (const Yaml* width = root.find("width_multiple")) style.width = multiple(*width);
  }
  if (const Yaml* step = root.find("channel_multiple"))
    style.channel_multiple = integer_in(*step, "channel_multiple", 1, 1024);
  // Ultralytics up to 8.4.25 counts a model with no scale at all among the large ones, and stored weights rely on it.
  style.large = scale.empty() || scale == "m" || scale == "l" || scale == "x";
  return style;
}

const std::string& module_of(const Yaml& row) { return row.items()[2].text(); }

void refuse_other_tasks(const Yaml& row) {
  for (const auto& [head, task] : {std::pair{"Classify", "classification"},
                                   {"SemanticSegment", "semantic segmentation"},
                                   {"Depth", "depth estimation"}}) {
    if (module_of(row) == head)
      row.fail("this model is for {} (its head is {}), which yolamp does not do.", task, head);
  }
}

std::vector<const Yaml*> read_rows(const Yaml& root) {
  // A misspelt key is the likely cause, and has a better message.
  if (root.find("backbone") == nullptr || root.find("head") == nullptr) check_keys(root);
  std::vector<const Yaml*> rows;
  for (const char* part : {"backbone", "head"}) {
    for (const Yaml& row : root.at(part).items()) {
      if (!row.is_list() || row.items().size() != 4) row.fail("a layer is [from, repeats, module, [arguments]].");
      refuse_other_tasks(row);
      rows.push_back(&row);
    }
  }
  return rows;
}

std::vector<Value> read_inputs(const Graph& graph, const Yaml& from) {
  const auto layer = static_cast<int>(graph.layer_outputs.size());
  std::vector<Value> inputs;
  for (const Yaml& item : from.is_list() ? std::span(from.items()) : std::span(&from, 1)) {
    const int source = item.integer() < 0 ? layer + item.integer() : item.integer();
    if (layer == 0 && source == -1) {
      inputs.push_back({Graph::kImage});
    } else if (source >= 0 && source < layer) {
      inputs.push_back({graph.layer_outputs[source]});
    } else {
      item.fail("layer {} takes its input from layer {}, which does not come before it.", layer, source);
    }
  }
  if (inputs.empty()) from.fail("layer {} has no input.", layer);
  return inputs;
}

// The position of the letter after the family's number, such as the s in "yolov8s-custom.yaml".
std::optional<size_t> scale_letter(const std::string& file_name) {
  const size_t family = file_name.find("yolo");
  if (family == std::string::npos) return std::nullopt;
  const size_t number = family + (file_name.compare(family, 5, "yolov") == 0 ? 5 : 4);
  const size_t letter = file_name.find_first_not_of("0123456789", number);
  if (letter == number || letter == std::string::npos || kScales.find(file_name[letter]) == std::string_view::npos)
    return std::nullopt;
  return letter;
}

std::string flow_text(const Yaml& value) {
  if (value.is_null()) return "null";
  if (value.is_scalar()) return yaml_quote(value.text());
  std::vector<std::string> parts;
  for (const Yaml& item : value.is_list() ? value.items() : value.keys()) {
    const Yaml* entry = value.is_map() ? value.find(item.text()) : nullptr;
    parts.push_back(flow_text(item) + (entry != nullptr ? ": " + flow_text(*entry) : ""));
  }
  return (value.is_list() ? "[" : "{") + join(parts) + (value.is_list() ? "]" : "}");
}

bool has_key(const std::string& text, std::string_view key) {
  try {
    return Yaml::parse(text, "", ErrorKind::usage).find(key) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

// A line at the end keeps the comments, and the line numbers for errors. A file that cannot take one, because it is
// JSON, is indented or has the key already, is written anew.
void add_key(ConfigText& architecture, std::string_view key, std::string_view value) {
  const std::string line = fmt::format("\n{}: {}\n", key, value);
  if (!has_key(architecture.text + line, key)) {
    const Yaml root = Yaml::parse(architecture.text, architecture.name, ErrorKind::usage);
    architecture.text.clear();
    for (const Yaml& name : root.keys()) {
      if (const Yaml* entry = root.find(name.text()); entry != nullptr && name.text() != key)
        architecture.text += fmt::format("{}: {}\n", flow_text(name), flow_text(*entry));
    }
  }
  architecture.text += line;
}

// Ultralytics adds `channels` to a YAML whose `ch` it no longer reads.
int channels_in(const Yaml& root) {
  for (const char* key : {"channels", "ch"}) {
    if (const Yaml* channels = root.find(key)) return integer_in(*channels, key, 1, InputSpec::kMaxChannels);
  }
  return InputSpec{}.channels;
}

// A family's model for another task differs from its detector only in the head.
std::string with_task_head(std::string text, std::string_view family, TaskKind task) {
  struct Row {
    std::string_view module, arguments, keys;
  };
  constexpr auto kRows = std::to_array<Row>({{"Detect", "nc"},
                                             {"OBB", "nc, 1"},
                                             {"Segment", "nc, 32, 256"},
                                             {"Pose", "nc, kpt_shape", "kpt_shape: [17, 3]\n"}});
  const auto replace = [&](std::string_view old, std::string_view with) {
    text.replace(text.find(old), old.size(), with);
  };
  const Row& row = kRows.at(static_cast<size_t>(task));
  replace("Detect, [nc]", fmt::format("{}{}, [{}]", row.module, family == "yolo26" ? "26" : "", row.arguments));
  // Ultralytics' YOLOv8 pose model has one class until the data says otherwise.
  if (family == "yolov8" && task == TaskKind::pose) replace("nc: 80", "nc: 1");
  return text += row.keys;
}

}  // namespace

std::vector<ConfigText> builtin_architectures() {
  // A file serves several scales, or is one model as it stands.
  struct Family {
    std::string_view file, prefix, scales, suffix;
    bool has_every_task = false;
  };
  constexpr auto kFamilies = std::to_array<Family>({
      {"yolov5", "yolov5", kScales},
      {"yolov5-p6", "yolov5", kScales, "6"},
      {"yolov5u", "yolov5", kScales, "u"},
      {"yolov8", "yolov8", kScales, "", true},
      {"yolov9t"},
      {"yolov9s"},
      {"yolov9m"},
      {"yolov9c"},
      {"yolov10n"},
      {"yolov10s"},
      {"yolov10m"},
      {"yolov10b"},
      {"yolov10l"},
      {"yolov10x"},
      {"yolo11", "yolo11", kScales, "", true},
      {"yolo26", "yolo26", kScales, "", true},
  });
  std::vector<ConfigText> all;
  for (const Family& family : kFamilies) {
    const std::string text = builtin_text("models", family.file);
    if (family.scales.empty()) all.push_back({std::string(family.file), text});
    const auto add_scales = [&](const std::string& model, std::string_view suffix) {
      for (const char scale : family.scales)
        all.push_back(
            {fmt::format("{}{}{}", family.prefix, scale, suffix), fmt::format("{}\nscale: {}\n", model, scale)});
    };
    add_scales(text, family.suffix);
    if (!family.has_every_task) continue;
    for (const TaskKind task : {TaskKind::obb, TaskKind::segment, TaskKind::pose})
      add_scales(with_task_head(text, family.file, task), words_for(task).suffix);
  }
  return all;
}

ConfigText find_architecture(const std::string& name, const SppfActivations& trained_with) {
  namespace fs = std::filesystem;
  // Ultralytics' users name the scale in the file's name, whether or not the file itself has that letter.
  std::string file_name = fs::path(name).filename().string();
  const std::optional<size_t> letter = scale_letter(file_name);
  const std::string scale = letter ? file_name.substr(*letter, 1) : "";
  const fs::path unscaled = fs::path(name).replace_filename(file_name.erase(letter.value_or(0), scale.size()));
  const bool redirect = letter && !is_present(name) && is_present(unscaled) && !is_folder(unscaled);
  ConfigText found = find_config(builtin_architectures(), redirect ? unscaled.string() : name);

  const Yaml root = Yaml::parse(found.text, found.name, ErrorKind::usage);
  if (letter && root.find("scales") != nullptr && root.find("scale") == nullptr &&
      root.at("scales").find(scale) != nullptr)
    add_key(found, "scale", scale);
  if (root.find(kSppfActivationKey) != nullptr) return found;
  const SppfActivations wanted = new_sppf_activations(root, trained_with);
  if (wanted != sppf_activations(root)) add_key(found, kSppfActivationKey, sppf_activation_value(wanted));
  return found;
}

ConfigText with_input_channels(ConfigText architecture, int channels) {
  if (channels_in(Yaml::parse(architecture.text, architecture.name, ErrorKind::usage)) != channels)
    add_key(architecture, "channels", std::to_string(channels));
  return architecture;
}

ConfigText with_keypoints(ConfigText architecture, KeypointShape shape) {
  add_key(architecture, "kpt_shape", fmt::format("[{}, {}]", shape.count, shape.values));
  return architecture;
}

Graph build_graph(const ConfigText& architecture, const GraphOptions& options) {
  const Yaml root =
      Yaml::parse(architecture.text, architecture.name, options.from_weights ? ErrorKind::data : ErrorKind::usage);
  const std::vector<const Yaml*> rows = read_rows(root);
  if (!options.from_weights) check_keys(root);
  const auto head_row =
      std::ranges::find_if(rows, [](const Yaml* row) { return find_head_module(module_of(*row)) != nullptr; });
  const ModelStyle style = read_style(root, head_row != rows.end() && is_ultralytics_schema(**head_row));
  const bool separable = std::ranges::any_of(rows, [](const Yaml* row) {
    const Module* module = find_module(module_of(*row));
    return module != nullptr && module->separable_head;
  });
  const kernels::Activation activation =
      root.find("activation") != nullptr ? parse_activation(root.at("activation")) : kernels::Activation{};

  Graph graph = empty_graph(architecture.name, {.channels = channels_in(root)});
  for (const Yaml* row : rows) {
    if (graph.head.type != nullptr) row->fail("the head, such as Detect, must be the last layer.");
    const auto layer = static_cast<int>(graph.layer_outputs.size());
    const Scope scope{graph, *row, layer, fmt::format("model.{}", layer), activation};
    const std::vector<Value> inputs = read_inputs(graph, row->items()[0]);
    if (const HeadModule* head = find_head_module(module_of(*row))) {
      add_head(*head, {scope, inputs, root, options, style, separable});
    } else {
      graph.layer_outputs.push_back(add_module(scope, inputs, style).node);
    }
  }
  if (graph.head.type == nullptr) root.at("head").fail("the last layer must be a head, such as Detect.");
  if (graph.parameter_count() > kMaxParameters) {
    root.fail("the model has {} parameters, and the limit is {}.", with_commas(graph.parameter_count()),
              with_commas(kMaxParameters));
  }
  return graph;
}

}  // namespace yolamp::models
