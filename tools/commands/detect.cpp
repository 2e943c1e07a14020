#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "common/log.h"
#include "common/text.h"
#include "tools/commands/commands.h"
#include "trainer/inference/pipeline.h"
#include "trainer/options/shared_options.h"
#include "trainer/step/input.h"
#include "trainer/tasks/policy.h"

namespace yolamp::tools {
namespace {

using enum options::OptionSpec::Arity;
using Json = nlohmann::ordered_json;

constexpr auto kDetectOptions = std::to_array<options::OptionSpec>({
    options::row::kWeights,
    {"source", many, "", "Images, folders of them, or .txt lists of them"},
    options::row::kImgszPair,
    {"rect", flag, "", "Pads each image only to a multiple of the stride, which is quicker"},
    {"conf_thres", one, "0.25", "The lowest confidence that is reported", "--conf"},
    {"iou_thres", one, "", "The IoU above which NMS drops a box; by default 0.45 for YOLOv5, else 0.7", "--iou"},
    {"max_det", one, "", "The most detections per image; by default 1000 for YOLOv5, else 300"},
    {"classes", many, "", "Reports only these classes, by number or name"},
    options::row::kAgnosticNms,
    options::row::kNoEnd2End,
    {"project", one, "runs/detect", "Results go to PROJECT/NAME"},
    options::row::kName,
    options::row::kNameSeparator,
    options::row::kExistOk,
    {"nosave", flag, "", "Writes no pictures"},
    {"save_txt", flag, "", "Writes a YOLO label file for each image, in labels/"},
    {"save_conf", flag, "", "With --save-txt: ends each row with the confidence"},
    {"save_crop", flag, "", "Writes each detection's pixels, in crops/CLASS/"},
    {"line_thickness", one, "", "The boxes' line width in pixels; by default it suits the image"},
    {"hide_labels", flag, "", "Draws only the boxes"},
    {"hide_conf", flag, "", "Draws no confidences"},
    options::row::kBatchSize.with_fallback("1"),
    options::row::kDevice,
    options::row::kAmp,
    options::row::kHalf,
    options::row::kNoSelfCheck,
    options::row::kWorkers.with_help("The most threads that read images, and that write them"),
    options::row::kConfig,
    {"data", one, "", "Has no effect: the weights hold the class names"},
});

inference::SaveOptions read_save_options(const options::OptionValues& values) {
  if (values.flag("save_conf") && !values.flag("save_txt")) log::warn("--save-conf has no effect without --save-txt.");
  return {.folder = std::filesystem::path(values.text("project")) / values.text("name"),
          .numbering = options::read_numbering(values),
          .pictures = !values.flag("nosave"),
          .labels = values.flag("save_txt"),
          .crops = values.flag("save_crop"),
          .confidences = values.flag("save_conf"),
          .drawing = {.thickness = values.integer("line_thickness", 1, 1000),
                      .names = !values.flag("hide_labels"),
                      .confidences = !values.flag("hide_conf")}};
}

Json json_of(const tasks::Task& task, const inference::Source& source, const inference::ImageResult& result,
             std::span<const std::string> names) {
  Json json{{"image", source.path.string()}};
  if (result.error.empty()) {
    json["width"] = result.size.width;
    json["height"] = result.size.height;
  } else {
    json["error"] = result.error;
  }
  Json& detections = json["detections"] = Json::array();
  for (const Detection& detection : result.detections) {
    Json& entry = detections.emplace_back(Json{{"class", detection.class_id},
                                               {"name", names[detection.class_id]},
                                               {"confidence", tasks::with_shortest_digits(detection.confidence)}});
    entry.update(task.json_fields(detection));
  }
  return json;
}

// "2 person, 1 dog".
std::string summary_of(const inference::ImageResult& result, std::span<const std::string> names) {
  if (!result.error.empty()) return "cannot be read";
  std::map<int, int> counts;
  for (const Detection& detection : result.detections) ++counts[detection.class_id];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [class_id, count] : counts) parts.push_back(fmt::format("{} {}", count, names[class_id]));
  return parts.empty() ? "nothing" : join(parts);
}

Output output_of(const tasks::Task& task, std::span<const inference::Source> sources,
                 std::span<const inference::ImageResult> results, std::span<const std::string> names) {
  Output output{.json = "[\n"};
  int unread = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    output.text += fmt::format("{}: {}\n", sources[i].path.string(), summary_of(results[i], names));
    // Each image is serialised on its own, so that no JSON tree of all of them is held in memory.
    output.json += json_of(task, sources[i], results[i], names).dump(-1, ' ', false, Json::error_handler_t::replace);
    output.json += i + 1 < sources.size() ? ",\n" : "\n]\n";
    unread += results[i].error.empty() ? 0 : 1;
  }
  if (unread > 0) {
    output.error.emplace(ErrorKind::data, fmt::format("{} of {} images could not be read.", unread, sources.size()));
  }
  return output;
}

Output detect(const options::OptionValues& values) {
  for (const char* key : {"weights", "source"}) {
    if (!values.flag(key)) fail(ErrorKind::usage, "detect needs --{}.", key);
  }
  const inference::SaveOptions save = read_save_options(values);
  const std::vector<inference::Source> sources = inference::find_sources(values.words("source"), save.folder);
  amp::CheckedModel checked(options::read_checked_model_options(values));
  const models::Graph& graph = checked.model().graph;
  const std::vector<std::string>& names = checked.model().weights.names;

  const InputSpec input = options::read_input_for(values, checked.model());
  const int batch_size = std::min(options::read_batch_size(values), static_cast<int>(sources.size()));
  const inference::DetectOptions pipeline{.input = input,
                                          .stride = values.flag("rect") ? graph.max_stride() : 0,
                                          .batch_size = checked.images_at_once(input, batch_size),
                                          .workers = options::read_workers(values),
                                          .keep_pixels = save.needs_pixels()};
  tasks::NmsOptions nms = options::read_nms(values, tasks::detection_nms(graph));
  nms.wanted = options::read_classes(values, names);

  const DType precision =
      checked.choose_precision(options::read_amp_mode_or_half(values), step::batch_shape(input, pipeline.batch_size));
  inference::Predictor predictor = checked.make_predictor(precision, {.nms = nms});
  const inference::ResultFolder folder(predictor.task(), save, sources, names);
  log::info("Detecting in {} {} at {}x{} pixels in {}.", sources.size(), sources.size() == 1 ? "image" : "images",
            input.width, input.height, name_of(precision));
  const std::vector<inference::ImageResult> results =
      inference::detect_all(sources, std::bind_front(&inference::Predictor::predict, &predictor), folder, pipeline);
  if (save.saves_anything()) log::info("Results are in {}.", folder.path().string());
  return output_of(predictor.task(), sources, results, names);
}

}  // namespace

Command detect_command() { return {"detect", "Finds objects in images", kDetectOptions, detect}; }

}  // namespace yolamp::tools
