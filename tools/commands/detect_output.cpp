#include "tools/commands/detect_output.h"

#include <map>
#include <nlohmann/json.hpp>

#include "common/log.h"
#include "common/text.h"

namespace yolamp::tools {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const tasks::Task& task, const inference::Source& source, const inference::ImageResult& result,
             std::span<const std::string> names) {
  Json json{{"image", source.path.string()}};
  if (result.frame > 0) json["frame"] = result.frame;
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

}  // namespace

void DetectOutput::add(const inference::Source& source, const inference::ImageResult& result) {
  const std::string frame = result.frame > 0 ? fmt::format(" frame {}", result.frame) : "";
  const bool in_part = source.is_video && !result.error.empty();
  held_.text +=
      fmt::format("{}{}: {}{}\n", source.path.string(), frame, summary_of(result, names_), in_part ? " in full" : "");
  if (std::exchange(has_entries_, true)) held_.json += ",\n";
  held_.json += json_of(task_, source, result, names_).dump(-1, ' ', false, Json::error_handler_t::replace);
  unread_ += result.error.empty() ? 0 : 1;
  if (result.frame == 0) return;
  log::status_line({});
  has_printed_ = true;
  print_(std::exchange(held_, {}));
}

Output DetectOutput::finish(std::optional<Error> error) {
  held_.json += has_entries_ ? "\n]\n" : "]\n";
  held_.error = std::move(error);
  return std::move(held_);
}

}  // namespace yolamp::tools
