#include "models/export/check/compare.h"

#include <algorithm>

#include "common/finite.h"
#include "kernels/half.h"
#include "models/export/check/evaluate.h"
#include "models/export/check/layers.h"
#include "models/graph/architecture.h"

namespace yolamp::models {
namespace {

Predictions expected_predictions(Reference& reference, const Pictures& pictures, const Network::Visitor& visit = {}) {
  Predictions expected = reference.network().predict(pictures, visit);
  if (!all_finite(expected.rows.values) || !all_finite(expected.prototypes.values))
    fail(ErrorKind::data, "{}: these weights give NaN or infinity in fp32.", reference.network().graph().name);
  return expected;
}

ExportError prediction_error(Network& network, const Pictures& pictures, const Predictions& expected) {
  Difference difference(network.graph().head, expected, pictures.shape);
  difference.add(network.predict(pictures));
  return difference.error();
}

ExportError with_limit(ExportError error, const Reference& reference, const Pictures& pictures,
                       const Predictions& expected) {
  // In fp16, an error that rounding explains is still a loss that the user would not expect.
  if (reference.is_half()) {
    error.limit = kHalfExportTolerance;
    return error;
  }
  const auto distance = [&](Network& copy) {
    return std::vector{prediction_error(copy, pictures, expected).largest()};
  };
  // The noise of a whole network has a long tail, so one draw of it can be far too small.
  constexpr int kCopies = 8;
  error.limit = reference.limits({error.largest()}, kExportTolerance, kCopies, distance).front();
  return error;
}

// Ignores the batch size, since the check runs only a batch's first images.
bool declares(const OnnxPort& port, const Integers& shape) {
  const auto fits = [](const OnnxDimension& declared, int64_t size) {
    return std::holds_alternative<std::string>(declared) || std::get<int64_t>(declared) == size;
  };
  return port.shape.size() == shape.size() &&
         std::equal(port.shape.begin() + 1, port.shape.end(), shape.begin() + 1, fits);
}

// Compares an ONNX file with the reference, at one image size after another.
class OnnxCheck {
 public:
  OnnxCheck(Backend& backend, Reference& reference, const OnnxModel& file, bool selects)
      : reference_(reference),
        index_(file),
        results_(selects ? std::vector{std::string(kCandidateBoxes), std::string(kCandidateScores)}
                         : std::vector{file.outputs[0].name}),
        reader_(index_, results_),
        network_(backend, reader_.graph(), reader_.tensors()) {
    for (const OnnxReader::Layer& layer : reader_.layers()) {
      if (reader_.gives_output(layer))
        model_outputs_[original_node(reference.network().graph(), layer)] = reader_.outputs().at(layer.node);
    }
  }

  std::string wrong_layer(const Shape& images) { return find_wrong_layer(reference_, reader_, network_, images); }

  ExportError error_at(const Shape& images) {
    const Pictures pictures(images);
    NamedTensors exact;
    const Predictions expected = expected_predictions(reference_, pictures, collector(model_outputs_, exact));

    // On the model's own logits, and before any cast to fp16, the decoding is accurate however sensitive the model is.
    constexpr double kDecodingTolerance = 1e-4;
    const OnnxNode& last = *index_.maker(results_[0]);
    const double decoding =
        decode(last.op == "Cast" ? last.inputs[0] : results_[0], std::move(exact), expected, images).relative_error();
    if (decoding > kDecodingTolerance) {
      return {.fault = fmt::format("its decoding differs from the model's by {:.2g}, and {} is the most allowed",
                                   decoding, kDecodingTolerance)};
    }

    NamedTensors own;
    network_.run(pictures.input(), collector(reader_.outputs(), own), reference_.is_half() ? DType::f16 : DType::f32);
    return with_limit(decode(results_[0], std::move(own), expected, images).error(), reference_, pictures, expected);
  }

 private:
  using Names = std::map<int, std::string>;  // of the logits and any prototypes in the file, by node

  static Network::Visitor collector(const Names& names, NamedTensors& logits) {
    return [&](const StepCall& call) {
      if (names.contains(call.step.node)) logits[names.at(call.step.node)] = value_made_by(call);
    };
  }

  // Runs the file's nodes from the logits in `known`. `boxes` names the result that has the boxes.
  Difference decode(const std::string& boxes, NamedTensors known, const Predictions& expected,
                    const Shape& images) const {
    const std::vector<OnnxPort>& ports = index_.model().outputs;
    const auto declared = [&](const std::string& value, const OnnxPort& port) -> const HostTensor& {
      const HostTensor& tensor = evaluate(index_, value, known);
      require(declares(port, tensor.shape), "an exported file's output has the shape that it declares");
      return tensor;
    };
    Difference difference(reference_.network().graph().head, expected, images);
    if (results_.size() > 1) {
      difference.add_candidates(evaluate(index_, boxes, known), evaluate(index_, results_[1], known));
    } else {
      difference.add_exported(declared(boxes, ports[0]));
    }
    difference.add_prototypes(ports.size() > 1 ? declared(ports[1].name, ports[1]) : HostTensor{});
    return difference;
  }

  Reference& reference_;
  OnnxIndex index_;
  std::vector<std::string> results_;
  OnnxReader reader_;
  Network network_;
  Names model_outputs_;
};

// Whether the file has the tensor as it is, or else rounded to fp16 where that is allowed.
bool keeps(const Weights& file, const std::string& name, const HostTensor& tensor, bool half) {
  const auto same = [&](float stored, float value) {
    return stored == value || (half && stored == kernels::f16_to_float(kernels::float_to_f16(value)));
  };
  const auto found = file.tensors.find(name);
  return found != file.tensors.end() && std::ranges::equal(found->second.values, tensor.values, same);
}

}  // namespace

ExportError onnx_error(Backend& backend, const Graph& graph, const NamedTensors& tensors, const OnnxModel& file,
                       const OnnxOptions& options) {
  const InputSpec& input = options.input;
  require(declares(file.input, {options.batch, input.channels, input.height, input.width}) &&
              file.input.type == options.type(),
          "an exported file takes the images that it was made for");
  Reference reference(backend, graph, tensors, options.half ? DType::f16 : DType::f32);
  OnnxCheck check(backend, reference, file, options.selects(graph.head));
  if (std::string fault = check.wrong_layer(options.images()); !fault.empty()) return {.fault = std::move(fault)};
  ExportError error = check.error_at(options.images());
  if (!options.dynamic || !error.fault.empty()) return error;
  // Images of another size that are not square show a size that was fixed by mistake, or two sides that were swapped.
  const int stride = graph.max_stride();
  const ExportError other =
      check.error_at({kCheckedImages, input.height + stride, input.height + 2 * stride, input.channels});
  return {std::max(error.boxes, other.boxes), std::max(error.scores, other.scores),
          std::max(error.extras, other.extras), std::max(error.limit, other.limit), other.fault};
}

ExportError weights_error(Backend& backend, const Graph& graph, const NamedTensors& tensors, const Weights& file,
                          bool half, const Shape& images) {
  const Graph rebuilt =
      build_graph({"the exported file", file.architecture}, {.classes = static_cast<int>(file.names.size()),
                                                             .anchors_per_level = graph.head.rows_per_cell,
                                                             .from_weights = true});
  const Pictures pictures(images);
  Reference reference(backend, graph, tensors, half ? DType::f16 : DType::f32);
  const Predictions expected = expected_predictions(reference, pictures);
  Network network(backend, rebuilt, file.tensors);
  ExportError error = with_limit(prediction_error(network, pictures, expected), reference, pictures, expected);
  const auto compare = [&](const std::string& name) {
    if (!keeps(file, name, tensors.at(name), half)) error.fault = fmt::format("its {} differs from the model's", name);
  };
  for (const Parameter& parameter : graph.parameters) compare(parameter.name);
  for (const HeadTensor& tensor : graph.head.tensors) {
    if (!tensor.is_constant) compare(tensor.name);
  }
  return error;
}

}  // namespace yolamp::models
