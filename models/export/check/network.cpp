#include "models/export/check/network.h"

#include <algorithm>

#include "common/random.h"

namespace yolamp::models {
namespace {

HostTensor as_nchw(const Tensor& made, const Node& node) {
  const std::vector<int> positions = node.channels.positions();
  const int64_t channels = std::ssize(positions);
  const int64_t cells = int64_t{made.shape.h} * made.shape.w;
  HostTensor value{{made.shape.n, channels, made.shape.h, made.shape.w},
                   std::vector<float>(made.shape.pixels() * channels)};
  std::vector<float> padded(made.shape.c);
  for (int64_t pixel = 0; pixel < made.shape.pixels(); ++pixel) {
    kernels::to_floats(made.dtype, static_cast<std::byte*>(made.data) + pixel * made.pitch * size_of(made.dtype),
                       padded);
    float* first = &value.values[pixel / cells * channels * cells + pixel % cells];
    for (int64_t c = 0; c < channels; ++c) first[c * cells] = padded[positions[c]];
  }
  return value;
}

}  // namespace

Pictures::Pictures(const Shape& images) : shape(images) {
  shape.n = std::min(shape.n, kCheckedImages);
  pixels.resize(shape.elements(), 114);
  Random random{hash_name("export")};
  for (int i = 0; i < 12 * shape.n; ++i) {
    const int w = 1 + random.below(shape.w / 2);
    const int h = 1 + random.below(shape.h / 2);
    const int left = random.below(shape.w - w + 1);
    const int top = random.below(shape.h - h + 1) + i % shape.n * shape.h;
    std::vector<int> colour(shape.c);
    for (int& level : colour) level = random.below(240);
    for (int64_t y = top; y < top + h; ++y) {
      for (int x = shape.c * left; x < shape.c * (left + w); ++x)
        pixels[shape.c * y * shape.w + x] = static_cast<uint8_t>(colour[x % shape.c] + random.below(16));
    }
  }
}

Network::Network(Backend& backend, const Graph& graph, const NamedTensors& tensors)
    : backend_(backend),
      layout_(graph, backend.image_channels()),
      parameters_(backend, layout_, tensors, DType::f32),
      runner_(backend, layout_) {
  require(backend.traits().is_reference, "an export runs on the CPU");
}

void Network::run(const Input& input, const Visitor& visit, DType precision) {
  if (precision != parameters_.precision()) parameters_.refresh(precision);
  // A node's first step makes its value. Any others copy or decode it.
  std::vector<bool> made(graph().nodes.size());
  runner_.run(Mode::inference, input, parameters_, {}, [&](const Step& step, const Binding& binding) {
    if (visit && !made[step.node]) visit({backend_, binding, step});
    made[step.node] = true;
  });
}

Predictions Network::predict(const Pictures& pictures, const Visitor& visit) {
  run(pictures.input(), visit);
  const Head& head = graph().head;
  const std::span<const Tensor> outputs = runner_.outputs();
  const Shape& shape = outputs.front().shape;
  Predictions result{{{shape.n, shape.w, head.row_width() + head.extra_width}, {}}};
  for (int64_t row = 0; row < shape.pixels(); ++row) {
    for (const Tensor& table : outputs.first(head.extra_width > 0 ? 2 : 1)) {
      const float* values = static_cast<const float*>(table.data) + row * table.pitch;
      result.rows.values.insert(result.rows.values.end(), values, values + table.shape.c);
    }
  }
  if (head.prototypes >= 0) result.prototypes = as_nchw(outputs.back(), graph().nodes[head.prototypes]);
  return result;
}

HostTensor value_made_by(const StepCall& call) { return as_nchw(call.write(0), call.node()); }

void replace_value(const StepCall& call, const HostTensor& value) {
  const std::vector<int> positions = call.node().channels.positions();
  const int64_t channels = std::ssize(positions);
  for (const Tensor& copy : call.binding.outputs(call.step)) {
    const int64_t cells = int64_t{copy.shape.h} * copy.shape.w;
    for (int64_t pixel = 0; pixel < copy.shape.pixels(); ++pixel) {
      float* padded = static_cast<float*>(copy.data) + pixel * copy.pitch;
      const float* first = &value.values[pixel / cells * channels * cells + pixel % cells];
      for (int64_t c = 0; c < channels; ++c) padded[positions[c]] = first[c * cells];
    }
  }
}

}  // namespace yolamp::models
