// Shows the Python tests what no command prints.
//   step shapes MODEL...                      each model's parameter count and shapes, as JSON
//   step predict WEIGHTS DEVICE BATCH RESULT  the predictions alone, for any family
//   step run WEIGHTS DEVICE BATCH RESULT      predictions, loss and gradients of one batch in strict fp32
#include <nlohmann/json.hpp>

#include "data/keypoint_schema.h"
#include "kernels/device.h"
#include "models/graph/architecture.h"
#include "models/plan/runner.h"
#include "models/weights/safetensors.h"
#include "models/weights/weights_file.h"
#include "trainer/step/learner.h"

namespace yolamp {
namespace {

void print_shapes(std::span<const std::string> names) {
  nlohmann::json all;
  for (const std::string& name : names) {
    const models::Graph graph = models::build_graph(models::find_architecture(name));
    all[name]["count"] = graph.parameter_count();
    for (const models::Parameter& parameter : graph.parameters)
      all[name]["shapes"][parameter.name] = graph.shape_of(parameter);
  }
  fmt::print("{}\n", all.dump());
}

// The file has `images` (NHWC), and for a step `targets` (rows of image, class, box and any angle, in order of image).
// Other tasks add `keypoints` (target, keypoint, then x, y and visibility) or `masks` (image, y, x).
data::Batch read_batch(const models::NamedTensors& file, const TaskSpec& task) {
  const models::HostTensor& images = file.at("images");
  data::Batch batch{.shape = {static_cast<int>(images.shape.at(0)), static_cast<int>(images.shape.at(1)),
                              static_cast<int>(images.shape.at(2)), 3},
                    .pixels = {images.values.begin(), images.values.end()}};
  if (!file.contains("targets")) return batch;
  batch.target_offsets.resize(batch.shape.n + 1);
  const models::HostTensor& rows = file.at("targets");
  for (size_t i = 0; i < rows.values.size(); i += rows.shape.at(1)) {
    const float* row = &rows.values[i];
    batch.targets.push_back(
        {static_cast<int>(row[1]), {row[2], row[3], row[4], row[5]}, task.kind == TaskKind::obb ? row[6] : 0});
    for (int image = static_cast<int>(row[0]) + 1; image <= batch.shape.n; ++image) ++batch.target_offsets[image];
  }
  if (task.kind == TaskKind::segment)
    batch.mask_owners = {file.at("masks").values.begin(), file.at("masks").values.end()};
  const data::KeypointSchema schema{task.keypoints};
  for (size_t i = 0; i < batch.targets.size() * task.keypoints.count; ++i) {
    const float* point = &file.at("keypoints").values.at(3 * i);
    batch.keypoints.push_back(
        {point[0], point[1], schema.sigma(static_cast<int>(i % task.keypoints.count)), static_cast<int>(point[2] > 0)});
  }
  return batch;
}

// `rows` is (image, row, value), and so are any `extras`. Any `prototypes` are NHWC.
models::NamedTensors predict(models::Runner& runner, Backend& backend, const data::Batch& batch,
                             models::Parameters& parameters) {
  runner.run(models::Mode::inference, step::input_of(batch), parameters);
  constexpr std::array kNames{"rows", "extras", "prototypes"};
  models::NamedTensors result;
  for (const Tensor& output : runner.outputs()) {
    const auto [n, h, w, c] = output.shape;
    const bool is_table = result.size() < 2;
    result.emplace(kNames.at(result.size()),
                   models::HostTensor{is_table ? std::vector<int64_t>{n, w, c} : std::vector<int64_t>{n, h, w, c},
                                      kernels::download_floats(backend, output)});
  }
  return result;
}

// For a step, `file` also has `gains`: box, class, dfl, angle, pose, kobj and rle.
models::NamedTensors run_model(const models::Weights& weights, Backend& backend, const models::NamedTensors& file,
                               bool trains) {
  const models::Graph graph = models::build_graph({"weights", weights.architecture}, {.from_weights = true});
  const data::Batch batch = read_batch(file, graph.head.task);
  const models::ParameterLayout layout(graph, backend.image_channels());
  models::Parameters parameters(backend, layout, weights.tensors, DType::f32);
  models::Runner runner(backend, layout);
  models::NamedTensors result = predict(runner, backend, batch, parameters);
  if (!trains) return result;

  const std::vector<float>& gains = file.at("gains").values;
  const kernels::LossSettings settings{.box_gain = gains.at(0),
                                       .class_gain = gains.at(1),
                                       .distance_gain = gains.at(2),
                                       .angle_gain = gains.at(3),
                                       .keypoint_gain = gains.at(4),
                                       .visibility_gain = gains.at(5),
                                       .likelihood_gain = gains.at(6)};
  const auto gradients = Buffer<float>::zeros(backend, layout.size(models::ParameterLayout::Array::trainable_values));
  const auto record = Buffer<kernels::LossRecord>::zeros(backend, 1);
  const auto scale = Buffer<float>::single(backend, 1);
  runner.run(models::Mode::training, step::input_of(batch), parameters,
             {settings, record.data(), gradients.data(), scale.data()});
  const kernels::LossRecord loss = record.get();
  result["loss"] = {{graph.head.loss_terms}, {loss.last, loss.last + graph.head.loss_terms}};
  models::NamedTensors unpacked;
  layout.unpack(gradients.download(), models::ParameterLayout::Array::trainable_values, unpacked);
  for (const auto& [name, tensor] : unpacked) result["grad." + name] = tensor;
  for (const auto& [name, tensor] : parameters.download()) {
    if (name.find(".running_") != std::string::npos) result["after." + name] = tensor;
  }
  return result;
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.at(0) == "shapes") {
    print_shapes(std::span(arguments).subspan(1));
    return;
  }
  const std::unique_ptr<Backend> backend = kernels::open_backend({.device = arguments.at(2)});
  const models::NamedTensors batch = models::read_safetensors(arguments.at(3)).tensors;
  models::write_safetensors(arguments.at(4), {.tensors = run_model(models::read_weights(arguments.at(1)), *backend,
                                                                   batch, arguments.at(0) == "run")});
}

}  // namespace
}  // namespace yolamp

int main(int argc, char** argv) {
  try {
    yolamp::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
