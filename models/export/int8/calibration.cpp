#include "models/export/int8/calibration.h"

#include <limits>

namespace yolamp::models {

Calibrator::Calibrator(Backend& backend, const OnnxModel& model)
    : index_(model),
      reader_(index_, {&model.outputs[0].name, 1}),
      network_(backend, reader_.graph(), reader_.tensors()) {
  const std::vector<Node>& nodes = reader_.graph().nodes;
  double finest_stride = std::numeric_limits<double>::infinity();
  int last_logits = 0;
  for (const int output : reader_.graph().head.outputs) {
    if (output == reader_.graph().head.prototypes) continue;
    finest_stride = std::min(finest_stride, nodes[output].stride);
    last_logits = std::max(last_logits, output);
  }
  for (const OnnxReader::Layer& layer : reader_.layers()) {
    const int conv = nodes[layer.node].inputs[0];
    // The first layers and the last stay in floats. They are few, but would cause much of the error.
    // The layers of the prototypes are finer than any logits too, but come after them.
    const bool is_early =
        nodes[conv].inputs[0] == Graph::kImage || (nodes[conv].stride < finest_stride && conv < last_logits);
    if (is_early || reader_.gives_output(layer)) continue;
    convolutions_.insert(layer.conv->name);
    const std::vector<int> inputs = nodes[nodes[conv].inputs[0]].channels.positions();
    values_.try_emplace(layer.conv->inputs[0], Measured{conv, true, inputs, std::vector<float>(inputs.size())});
    values_.try_emplace(layer.conv->outputs[0], Measured{conv, false, nodes[conv].channels.positions(),
                                                         index_.constant(*layer.conv, 2, OnnxType::f32).values,
                                                         nodes[layer.node].as<kernels::Activation>()});
  }
}

void Calibrator::Measured::add(const Tensor& tensor) {
  sums.resize(positions.size());
  pixels += tensor.shape.pixels();
  for (int64_t pixel = 0; pixel < tensor.shape.pixels(); ++pixel) {
    const float* padded = static_cast<const float*>(tensor.data) + pixel * tensor.pitch;
    for (size_t c = 0; c < positions.size(); ++c) {
      const float value = padded[positions[c]] + bias[c];
      histogram.add(value);
      sums[c] += value;
    }
  }
}

void Calibrator::add(const Input& images) {
  network_.run(images, [&](const StepCall& call) {
    for (auto& [name, value] : values_) {
      if (value.node == call.step.node) value.add(value.is_input ? call.read(0) : call.write(0));
    }
  });
}

Calibration Calibrator::finish() const {
  Calibration calibration{convolutions_};
  for (const auto& [name, value] : values_) {
    require(value.pixels > 0, "calibration has seen an image");
    CalibratedValue& calibrated = calibration.values[name];
    calibrated.quantizer = value.histogram.best_quantizer(value.activation);
    for (const double sum : value.sums) calibrated.means.push_back(sum / static_cast<double>(value.pixels));
  }
  return calibration;
}

}  // namespace yolamp::models
