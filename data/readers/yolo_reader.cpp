#include "data/readers/yolo_reader.h"

#include <algorithm>

#include "common/files.h"
#include "common/log.h"
#include "common/text.h"
#include "data/images/decode.h"
#include "data/parallel.h"
#include "data/readers/paths.h"

namespace yolamp {
namespace fs = std::filesystem;
namespace {

struct Scanned {
  Size size;
  std::string label_path;  // empty if there is none
  LabelFile labels;
};

// A link to nothing is a label file that cannot be read, not a background.
bool is_file_or_link(const fs::path& path) {
  std::error_code error;
  return fs::symlink_status(path, error).type() != fs::file_type::not_found;
}

Scanned scan(const fs::path& image, const LabelRules& rules) {
  // The labels of an unreadable image are still checked.
  Scanned scanned{.size = {1, 1}};
  std::vector<Problem> unreadable;
  const auto attempt = [&](const auto& read) {
    try {
      read();
    } catch (const Error& error) {
      unreadable.push_back({error.what()});
    }
  };
  attempt([&] { scanned.size = read_image_size(image); });
  const std::vector<fs::path> places = label_places(image);
  if (const auto file = std::ranges::find_if(places, is_file_or_link); file != places.end()) {
    scanned.label_path = file->string();
    attempt([&] {
      scanned.labels =
          parse_yolo_labels(read_text(*file, ErrorKind::data), *file, scanned.size.width, scanned.size.height, rules);
    });
  }
  scanned.labels.problems.insert(scanned.labels.problems.begin(), unreadable.begin(), unreadable.end());
  return scanned;
}

}  // namespace

Split YoloReader::read(std::string_view split, const std::vector<fs::path>& images) {
  std::vector<Scanned> scans(images.size());
  for_each_with_progress(fmt::format("Scanning {}", split), images.size(),
                         [&](size_t i) { scans[i] = scan(images[i], rules_); });

  Tally missing{"images with no label file, taken as backgrounds"};
  Tally duplicates{"duplicate rows dropped"};
  Tally without_area{"boxes with no area dropped"};
  Split result;
  result.reserve(images.size());
  for (size_t i = 0; i < images.size(); ++i) {
    auto& [size, label_path, labels] = scans[i];
    missing.add(label_path.empty() ? 1 : 0, images[i].string());
    duplicates.add(labels.duplicates, label_path);
    without_area.add(labels.without_area, label_path);
    uses_class_zero_ |= labels.uses_class_zero;
    uses_class_past_last_ |= labels.uses_class_past_last;
    std::ranges::move(labels.problems, std::back_inserter(problems_));
    result.push_back(
        {.path = images[i], .width = size.width, .height = size.height, .annotations = std::move(labels.annotations)});
  }

  // A test split's labels are often kept secret.
  if (missing.count == std::ssize(images) && split != "test") {
    std::vector<std::string> tried;
    for (const fs::path& place : label_places(images.front())) tried.push_back(place.string());
    problems_.push_back({fmt::format("{}: no label file was found for this or any other {} image. Put it at {}.",
                                     images.front().string(), split, join(tried, " or "))});
  }
  for (const Tally& tally : {missing, duplicates, without_area}) tally.report(split, warnings_);
  return result;
}

void YoloReader::finish() const {
  const bool one_based = uses_class_past_last_ && !uses_class_zero_;
  fail_on(problems_, one_based ? "No label uses class 0, so the ids may be 1-based." : "");
  for (const std::string& warning : warnings_) log::warn("{}", warning);
}

}  // namespace yolamp
