#include "trainer/evaluation/coco_results.h"

#include <algorithm>
#include <set>

#include "common/files.h"
#include "common/folders.h"
#include "common/log.h"
#include "common/text.h"
#include "data/coco_ids.h"

namespace yolamp::evaluation {
namespace fs = std::filesystem;

CocoResults::CocoResults(const tasks::Task& task, const data::Split& split, std::vector<std::string> category_ids)
    : task_(task), image_ids_(split.size()), category_ids_(std::move(category_ids)), entries_(split.size()) {
  std::ranges::transform(split, image_ids_.begin(), data::image_id_of);
  std::set<std::string_view> seen;
  const auto repeated =
      std::ranges::find_if(image_ids_, [&](const std::string& id) { return !seen.insert(id).second; });
  if (repeated == image_ids_.end()) return;
  log::warn("Several images would have the id {}, so each image's path is its id.", *repeated);
  std::ranges::transform(split, image_ids_.begin(),
                         [](const data::LabelledImage& image) { return data::quoted_json(image.path.string()); });
}

void CocoResults::set(int image, std::span<const Detection> detections) {
  std::string& text = entries_[image];
  text.clear();
  for (const Detection& detection : detections) {
    const int class_id = detection.class_id;
    const std::string category = category_ids_.empty() ? std::to_string(class_id) : category_ids_[class_id];
    if (category.empty()) continue;
    // Every digit is kept: rounded confidences would tie, and so rank differently from how they were scored.
    text += fmt::format(R"({}{{"image_id":{},"category_id":{},{},"score":{}}})", text.empty() ? "" : ",\n",
                        image_ids_[image], category, task_.coco_fields(detection), detection.confidence);
  }
  text.shrink_to_fit();
}

void CocoResults::write(const fs::path& file) const {
  std::vector<std::string_view> pieces{"["};
  for (const std::string& text : entries_) {
    if (!text.empty()) pieces.insert(pieces.end(), {pieces.size() > 1 ? ",\n" : "\n", text});
  }
  pieces.emplace_back("\n]\n");
  write_atomically(file, pieces);
}

void require_replaceable_results(const fs::path& file) {
  const fs::file_type type = type_of_file(file);
  if (type == fs::file_type::not_found) return;
  if (type == fs::file_type::regular) {
    const std::string start = read_part(file, 0, 256, ErrorKind::usage);
    if (trim(start).empty() || trim(start).starts_with('[')) return;
  }
  fail(ErrorKind::usage,
       "--save-json {}: this exists and is no file of results, so it is not replaced. Name another file.",
       file.string());
}

}  // namespace yolamp::evaluation
