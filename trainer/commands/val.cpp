#include <nlohmann/json.hpp>

#include "common/log.h"
#include "trainer/amp/op_check.h"
#include "trainer/commands/commands.h"
#include "trainer/recipe.h"
#include "trainer/setup.h"

namespace yolamp {
namespace {

using enum OptionSpec::Arity;
using Json = nlohmann::ordered_json;

constexpr auto kSpecs = std::to_array<OptionSpec>({
    {"weights", one, "", "Our .safetensors, or a YOLOv5 .pt"},
    {"data", one, "", "A data YAML, or a folder that holds one; 'shapes' is built in"},
    {"data_root", one, "", "Overrides the data YAML's path:"},
    {"task", one, "val", "The split: val, test or train"},
    {"imgsz", one, "", "The long side of an image, in pixels; by default the trained size, else 640",
     "--img,--img-size"},
    {"batch_size", one, "32", "Images per batch", "--batch"},
    {"conf_thres", one, "0.001", "The lowest confidence that counts", "--conf"},
    {"iou_thres", one, "0.6", "The IoU above which NMS drops a box", "--iou"},
    {"max_det", one, "300", "The most detections per image"},
    {"single_cls", flag, "", "Treats all classes as one"},
    {"device", one, "auto", "auto, cpu, an index such as 0 or cuda:0, GPU-<uuid> or MIG-<uuid>"},
    {"amp", optional, "off", "Mixed precision: auto (if bare), fp16, bf16 or off", "", "auto"},
    {"half", flag, "", "The same as --amp fp16"},
    {"no_self_check", flag, "", "Skips the check of the device and the precision"},
    {"workers", one, "8", "The most threads that load images"},
    {"project", one, "", "Has no effect, since val writes no files"},
    {"name", one, "", "Has no effect"},
    {"exist_ok", flag, "", "Has no effect"},
    {"save_conf", flag, "", "Has no effect"},
    {"verbose", flag, "", "Has no effect: each class is always shown"},
});

// The first 16-bit format that was asked for and works, else fp32.
DType choose_precision(const OptionValues& values, Backend& backend, const ParameterLayout& layout,
                       const Shape& images) {
  const AmpMode mode = values.flag("half") ? AmpMode::fp16 : read_amp_mode(values);
  for (const auto& [precision, named] : {std::pair{DType::f16, AmpMode::fp16}, std::pair{DType::bf16, AmpMode::bf16}}) {
    if (mode != named && mode != AmpMode::automatic) continue;
    const PrecisionSupport support = backend.support(precision);
    if (!support.usable || (mode == AmpMode::automatic && !support.native)) {
      log::info("Not in {}: {}.", name_of(precision), support.reason);
      continue;
    }
    if (values.flag("no_self_check")) return precision;
    const OpCheck check = check_ops(backend, layout, {images, Mode::inference, precision});
    if (check.passed()) return precision;
    log::warn("Not in {}: {}.", name_of(precision), check.failure());
  }
  return DType::f32;
}

Json json_of(const Scores& scores) {
  return {{"map50", scores.map50},   {"map50_95", scores.map50_95}, {"precision", scores.precision},
          {"recall", scores.recall}, {"images", scores.images},     {"boxes", scores.boxes}};
}

Output output_of(const Metrics& metrics, std::span<const std::string> names) {
  Json json = json_of(metrics.all);
  json["classes"] = Json::array();
  for (size_t i = 0; i < metrics.classes.size(); ++i) {
    json["classes"].emplace_back(Json{{"class", i}, {"name", names[i]}}).update(json_of(metrics.classes[i]));
  }
  return {metrics_table(metrics, names) + "\n", json_text(json)};
}

Output val(const OptionValues& values) {
  for (const char* key : {"weights", "data"}) {
    if (!values.flag(key)) fail(ErrorKind::usage, "val needs --{}.", key);
  }
  const size_t task = values.choice("task", {"train", "val", "test"});
  const int batch_size = values.integer("batch_size", 1, kMaxBatchSize);
  ValidationOptions options{
      .nms = {static_cast<float>(values.number("conf_thres", 0, 1)),
              static_cast<float>(values.number("iou_thres", 0, 1)), values.integer("max_det", 1, 30000)},
      .single_class = values.flag("single_cls")};
  const std::unique_ptr<Backend> backend = open_trusted_backend({values.text("device")}, !values.flag("no_self_check"));
  const Model model = trained_model(read_weights(values.text("weights")), values.text("weights"));
  const Graph& graph = model.graph;
  const int trained_size = model.weights.image_size > 0 ? model.weights.image_size : 640;
  const int image_size =
      fit_image_size(graph, values.flag("imgsz") ? values.integer("imgsz", 1, kMaxImageSize) : trained_size);

  const Dataset dataset = load_dataset(
      {values.text("data"), values.text("data_root"), task == 0, task == 1, task == 2, options.single_class});
  const Split& split = task == 0 ? dataset.train : task == 1 ? dataset.val : dataset.test;
  if (!options.single_class && std::ssize(dataset.names) != graph.head.classes) {
    fail(ErrorKind::data, "{} has {} classes, but {} names {}. Use the data that it was trained for, or --single-cls.",
         graph.name, graph.head.classes, values.text("data"), dataset.names.size());
  }
  const ParameterLayout layout(graph, backend->image_channels());
  const MemoryBudget budget(*backend, layout, {}, image_size);
  options.images_at_once =
      budget.largest(Mode::validation, DType::f32, std::min(batch_size, static_cast<int>(split.size())));
  if (options.images_at_once == 0) budget.require_fit(Mode::validation, DType::f32, 1);
  options.loss = loss_settings(default_hyperparameters(), graph.head, image_size);

  const DType precision =
      choose_precision(values, *backend, layout, {options.images_at_once, image_size, image_size, 3});
  log::info("Validating {} images at {} pixels in {}.", split.size(), image_size, name_of(precision));
  Parameters parameters(*backend, layout, model.weights.tensors, precision);
  Runner runner(*backend, layout);
  Loader loader(split, {.image_size = image_size,
                        .stride = graph.max_stride(),
                        .batch_size = batch_size,
                        .workers = read_workers(values)});
  Validation result = validate(*backend, runner, parameters, split, loader, options);
  if (!result.finite && precision != DType::f32) {
    log::warn("The predictions are not finite in {}, so they are made again in fp32.", name_of(precision));
    parameters.refresh(DType::f32);
    result = validate(*backend, runner, parameters, split, loader, options);
  }
  if (!result.finite) fail(ErrorKind::data, "{}: these weights give NaN or infinity in fp32.", graph.name);
  return output_of(result.metrics, dataset.names);
}

}  // namespace

Command val_command() { return {"val", "Scores weights on a data set", kSpecs, val}; }

}  // namespace yolamp
