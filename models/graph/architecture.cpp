#include "models/graph/architecture.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "common/text.h"
#include "models/graph/modules.h"

namespace yolamp {
namespace {

constexpr int64_t kMaxParameters = 2'000'000'000;

void check_keys(const Yaml& root) {
  root.allow_only(std::vector<std::string>{"nc", "depth_multiple", "width_multiple", "channel_multiple", "scales",
                                           "scale", "anchors", "activation", "backbone", "head", "ch", "inplace",
                                           "names"});
  for (const Yaml& key : root.keys()) {
    if (root.at(key.text()).is_null() && key.text() != "activation") key.fail("'{}' has no value.", key.text());
  }
}

double multiple(const Yaml& value) {
  if (value.number() <= 0 || value.number() > 100) value.fail("a multiple must be above 0 and at most 100.");
  return value.number();
}

ModelScale read_scale(const Yaml& root) {
  ModelScale scale;
  if (const Yaml* scales = root.find("scales")) {
    const Yaml* chosen = root.find("scale");
    if (scales->keys().empty()) scales->fail("'scales' is empty.");
    const Yaml& row = scales->at((chosen != nullptr ? *chosen : scales->keys().front()).text());
    if (row.items().size() < 2) row.fail("a scale is [depth, width] or [depth, width, max channels].");
    scale.depth = multiple(row.items()[0]);
    scale.width = multiple(row.items()[1]);
    if (row.items().size() > 2) scale.max_channels = integer_in(row.items()[2], "the most channels", 1, 1 << 16);
  }
  if (const Yaml* depth = root.find("depth_multiple")) scale.depth = multiple(*depth);
  if (const Yaml* width = root.find("width_multiple")) scale.width = multiple(*width);
  if (const Yaml* step = root.find("channel_multiple"))
    scale.channel_multiple = integer_in(*step, "channel_multiple", 1, 1024);
  return scale;
}

std::vector<Value> read_inputs(const Graph& graph, const Yaml& from) {
  const auto layer = static_cast<int>(graph.layer_outputs.size());
  std::vector<Value> inputs;
  for (const Yaml& item : from.is_list() ? std::span(from.items()) : std::span(&from, 1)) {
    const int source = item.integer() < 0 ? layer + item.integer() : item.integer();
    if (layer == 0 && source == -1) {
      inputs.push_back({0});
    } else if (source >= 0 && source < layer) {
      inputs.push_back({graph.layer_outputs[source]});
    } else {
      item.fail("layer {} takes its input from layer {}, which does not come before it.", layer, source);
    }
  }
  if (inputs.empty()) from.fail("layer {} has no input.", layer);
  return inputs;
}

// Squares from 1.5 to 6 cells wide, for AutoAnchor to replace.
void guess_anchors(Graph& graph, std::span<const Value> inputs, int count) {
  graph.head.anchors_per_level = count;
  graph.head.anchors_are_guessed = true;
  graph.head.anchors.clear();
  for (const Value input : inputs) {
    for (int i = 0; i < count; ++i) {
      const auto side = static_cast<float>(graph.nodes[input.node].stride * 1.5 * std::pow(4, (i + 0.5) / count));
      graph.head.anchors.push_back({side, side});
    }
  }
}

void read_anchors(Graph& graph, const Yaml& anchors, size_t levels) {
  if (anchors.items().size() != levels) {
    anchors.fail("there are {} rows of anchors, but Detect has {} inputs.", anchors.items().size(), levels);
  }
  const size_t width = anchors.items().front().items().size();
  for (const Yaml& row : anchors.items()) {
    if (width == 0 || width % 2 != 0 || row.items().size() != width) {
      row.fail("each row of anchors needs the same number of width, height pairs, and this has {} numbers.",
               row.items().size());
    }
    for (size_t i = 0; i < width; i += 2) {
      const AnchorSize anchor{static_cast<float>(row.items()[i].number()),
                              static_cast<float>(row.items()[i + 1].number())};
      if (anchor.w <= 0 || anchor.h <= 0) row.fail("an anchor's sides must be above 0.");
      graph.head.anchors.push_back(anchor);
    }
  }
  graph.head.anchors_per_level = static_cast<int>(width / 2);
}

void add_detect(const Scope& scope, std::span<const Value> inputs, const Yaml& root, const GraphOptions& options) {
  const std::vector<Yaml>& arguments = scope.row.items()[3].items();
  if (arguments.size() != 2) {
    scope.row.fail("Detect takes [nc, anchors]. The anchor-free head of YOLOv8 and later is not supported.");
  }
  const auto named = [&](size_t i, std::string_view key) -> const Yaml& {
    return arguments[i].is_scalar() && arguments[i].text() == key ? root.at(key) : arguments[i];
  };
  Graph& graph = scope.graph;
  DetectHead& head = graph.head;
  head.name = scope.name;
  head.classes = options.classes > 0 ? options.classes : integer_in(named(0, "nc"), "nc", 1, 1 << 16);
  const Yaml& anchors = named(1, "anchors");
  if (anchors.is_list()) {
    read_anchors(graph, anchors, inputs.size());
  } else {
    guess_anchors(graph, inputs, integer_in(anchors, "the number of anchors", 1, 64));
  }
  if (options.anchors_per_level > 0 && options.anchors_per_level != head.anchors_per_level) {
    guess_anchors(graph, inputs, options.anchors_per_level);
  }
  const auto channels =
      static_cast<int>(std::min<int64_t>(int64_t{head.anchors_per_level} * (kFirstClass + head.classes), 1 << 30));
  for (const Value input : inputs) {
    head.levels.push_back(linear(scope / "m" / static_cast<int>(head.levels.size()), input, channels).node);
  }
  // Rows that run against the strides are taken as listed the wrong way round.
  const auto area = [&](size_t level) {
    const auto row = std::span(head.anchors).subspan(level * head.anchors_per_level, head.anchors_per_level);
    return std::accumulate(row.begin(), row.end(), 0.0, [](double sum, AnchorSize a) { return sum + a.w * a.h; });
  };
  const double growth = graph.nodes[head.levels.back()].stride - graph.nodes[head.levels.front()].stride;
  if ((area(inputs.size() - 1) - area(0)) * growth < 0) {
    std::ranges::stable_sort(head.anchors, {}, [](AnchorSize a) { return a.w * a.h; });
    head.anchors = in_level_order(graph, head.anchors);
  }
}

}  // namespace

std::vector<ConfigText> builtin_architectures() {
  std::vector<ConfigText> all;
  for (const auto& [file, suffix] : {std::pair{"yolov5", ""}, std::pair{"yolov5-p6", "6"}}) {
    for (const char scale : std::string_view("nsmlx")) {
      all.push_back({fmt::format("yolov5{}{}", scale, suffix),
                     fmt::format("{}\nscale: {}\n", builtin_text("models", file), scale)});
    }
  }
  return all;
}

ConfigText find_architecture(const std::string& name) { return find_config(builtin_architectures(), name); }

Graph build_graph(const ConfigText& architecture, const GraphOptions& options) {
  const Yaml root =
      Yaml::parse(architecture.text, architecture.name, options.from_weights ? ErrorKind::data : ErrorKind::usage);
  if (!options.from_weights) check_keys(root);
  if (const Yaml* channels = root.find("ch"); channels != nullptr && channels->integer() != 3) {
    channels->fail("only images of 3 channels are supported.");
  }
  const ModelScale scale = read_scale(root);
  const Activation activation =
      root.find("activation") != nullptr ? parse_activation(root.at("activation")) : Activation{};

  Graph graph{.name = architecture.name, .nodes = {Node{.name = "image", .channels = {{3}}}}};
  for (const char* part : {"backbone", "head"}) {
    for (const Yaml& row : root.at(part).items()) {
      if (!row.is_list() || row.items().size() != 4) row.fail("a layer is [from, repeats, module, [arguments]].");
      if (!graph.head.levels.empty()) row.fail("Detect must be the last layer.");
      const auto layer = static_cast<int>(graph.layer_outputs.size());
      const Scope scope{graph, row, layer, fmt::format("model.{}", layer), activation};
      const std::vector<Value> inputs = read_inputs(graph, row.items()[0]);
      if (row.items()[2].text() == "Detect") {
        add_detect(scope, inputs, root, options);
      } else {
        graph.layer_outputs.push_back(add_module(scope, inputs, scale).node);
      }
    }
  }
  if (graph.head.levels.empty()) root.at("head").fail("the last layer must be Detect.");
  if (graph.parameter_count() > kMaxParameters) {
    root.fail("the model has {} parameters, and the limit is {}.", with_commas(graph.parameter_count()),
              with_commas(kMaxParameters));
  }
  return graph;
}

std::vector<AnchorSize> in_level_order(const Graph& graph, std::vector<AnchorSize> anchors) {
  const DetectHead& head = graph.head;
  std::vector<int> by_stride(head.levels.size());
  std::iota(by_stride.begin(), by_stride.end(), 0);
  std::ranges::stable_sort(by_stride, {}, [&](int level) { return graph.nodes[head.levels[level]].stride; });
  const std::vector<AnchorSize> sorted = anchors;
  const size_t count = head.anchors_per_level;
  for (size_t i = 0; i < sorted.size(); ++i) anchors[by_stride[i / count] * count + i % count] = sorted[i];
  return anchors;
}

}  // namespace yolamp
