#include "data/readers/label_reader.h"

#include <algorithm>

#include "common/files.h"
#include "common/hash.h"
#include "common/listing.h"
#include "common/log.h"
#include "data/readers/class_lists.h"
#include "data/readers/label_places.h"
#include "data/readers/orphans.h"
#include "data/readers/paths.h"
#include "data/readers/shared_scan.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

constexpr WarningType kMissing{"missing_label", "images with no label file, taken as backgrounds",
                               "its label file is missing, so this image is taken as a background."};
constexpr WarningType kOnlyXml{
    "only_xml", "images with an .xml label but no .txt like the others, taken as backgrounds",
    "this image has an .xml label but no .txt like the others, so it is taken as a background."};
constexpr WarningType kEmpty{"empty_label", "empty label files, taken as backgrounds",
                             "this label file is empty, so its image is taken as a background."};
constexpr WarningType kSharedLabel{"shared_label", "images that share a label file with another", ""};
constexpr WarningType kSpareNumber{
    "spare_number", "label files whose rows have one number to spare, unlike most",
    "each row has one number to spare, which is ignored as a confidence. Most other rows have none, so a point's x or "
    "y may be missing."};

}  // namespace

struct LabelReader::Scanned {
  ImageFacts facts;
  std::string label_path;  // empty if there is none
  LabelFile labels;
};

LabelReader::LabelReader(const Classes& classes, const DatasetOptions& options, ImageProbe& probe,
                         Diagnostics& diagnostics)
    : rules_{.classes = static_cast<int>(classes.names.size()),
             .single_class = options.single_class,
             .names_file = classes.file,
             .keypoints = classes.keypoints,
             .keep_geometry = options.keep_geometry,
             .names = classes.names,
             .task = options.task.kind,
             .keypoint_order = classes.keypoint_order},
      task_judge_({options.task.kind, classes.keypoints}),
      classes_(classes),
      ranks_(options.ranks),
      probe_(probe),
      diagnostics_(diagnostics) {
  rules_.index_names();
}

void LabelReader::choose_format(std::span<const fs::path> images) {
  format_ = classes_.named_in != nullptr ? classes_.named_in : &yolo_format;
  if (any_has_label(images, *format_)) return;
  for (const LabelFormat* format : image_label_formats()) {
    // Nothing says what an index stands for if the classes are only the names that other labels use.
    if (format == format_ || format->class_names == nullptr || !any_has_label(images, *format)) continue;
    format_ = format;
    return;
  }
}

void LabelReader::pair_class_lists(std::span<const fs::path> images) {
  for (const OwnClassList& list : own_class_lists(images, classes_)) {
    const bool by_name = list.pairs_by_name;
    if (class_lists_.insert(list.file).second) {
      diagnostics_.warnings.push_back(
          {list.file.string(), 0,
           fmt::format("this lists {}, but the classes are {} (from {}). {}", printable(first_few(list.names), 200),
                       printable(first_few(rules_.names), 200), rules_.names_file,
                       by_name
                           ? "The labels beside it are paired with them by name. If the list is out of date, remove it."
                           : "They cannot be paired by name, so the ids of the labels beside it are taken as they "
                             "are. If the list is right, give the classes its names.")});
    }
    if (!by_name) continue;
    const auto rules = std::make_shared<LabelRules>(rules_);
    rules->own_names = list.names;
    for (const fs::path& folder : list.folders) own_rules_[folder] = rules;
  }
}

LabelReader::Scanned LabelReader::scan(const fs::path& image) const {
  Scanned scanned{.label_path = find_label(image, *format_).string()};
  std::vector<Problem> unreadable;
  const auto attempt = [&](const fs::path& file, const auto& read) {
    try {
      read();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::data) throw;
      unreadable.push_back(problem_of(error, file));
    }
  };
  attempt(image, [&] { scanned.facts = probe_.probe(image); });
  // The labels of an unreadable image are still checked.
  if (const fs::path file = scanned.label_path; !file.empty()) {
    const auto own = own_rules_.find(image.parent_path());
    const LabelContext context{file, scanned.facts.size.width, scanned.facts.size.height,
                               own != own_rules_.end() ? *own->second : rules_};
    attempt(file, [&] { scanned.labels = format_->parse_labels(read_text(file, ErrorKind::data), context); });
  }
  scanned.labels.problems.insert(scanned.labels.problems.begin(), unreadable.begin(), unreadable.end());
  scanned.labels.problem_count += std::ssize(unreadable);
  return scanned;
}

// The scan discards its messages, since there may be millions. This scans the image again for those that will be shown.
void LabelReader::reject(const fs::path& image, int64_t problems) {
  const int64_t total = diagnostics_.errors.count + problems;
  if (diagnostics_.errors.has_room()) {
    Scanned again = scan(image);
    for (Problem& problem : again.labels.problems) diagnostics_.errors.add(std::move(problem));
  }
  diagnostics_.errors.count = std::max(diagnostics_.errors.count, total);
  diagnostics_.skipped.push_back(image.string());
}

void LabelReader::add_warnings(std::string_view split, const fs::path& image, const Scanned& scanned) {
  const LabelFile& labels = scanned.labels;
  if (scanned.label_path.empty()) {
    const std::span formats = image_label_formats();
    const auto found = std::ranges::find_if(formats, [&](const LabelFormat* format) {
      return format->extension != format_->extension && !find_label(image, *format).empty();
    });
    const LabelFormat* other = found != formats.end() ? *found : nullptr;
    const bool only_xml = format_ == &yolo_format && other == &voc_format;
    diagnostics_.warn(split, only_xml ? kOnlyXml : kMissing, image, 0,
                      other == nullptr || only_xml
                          ? ""
                          : fmt::format("this image has a {} label but no {} like the others, so it is taken as a "
                                        "background.",
                                        other->extension, format_->extension));
    return;
  }
  const fs::path file = scanned.label_path;
  if (const auto [first, is_first] = image_of_label_.emplace(hash_bytes(file.native()), &image);
      !is_first && *first->second != image) {
    diagnostics_.warn(split, kSharedLabel, file, 0,
                      fmt::format("{} and {} both get these labels. Rename or remove one of the images.",
                                  first->second->string(), image.string()));
  }
  if (labels.annotations.empty() && labels.without_area.empty() && labels.without_box.empty() &&
      labels.problem_count == 0)
    diagnostics_.warn(split, kEmpty, file);
  for (const int line : labels.duplicates) diagnostics_.warn(split, kDuplicate, file, line);
  for (const int line : labels.without_area) diagnostics_.warn(split, kWithoutArea, file, line);
  for (const int line : labels.without_box) diagnostics_.warn(split, kWithoutBox, file, line);
  for (const int line : labels.unknown_angles) diagnostics_.warn(split, kUnknownAngle, file, line);
}

void LabelReader::judge(std::string_view split, std::span<const Scanned> scans) {
  RowEvidence whole;
  int64_t objects = 0;
  for (const Scanned& one : scans) {
    whole.add(one.labels.evidence);
    objects += std::ssize(one.labels.annotations);
    task_judge_.add(one.labels.tasks, [&](int line) { return Problem{one.label_path, line}; });
  }
  const std::vector<Suspicion> suspicions = judge_rows(whole);
  // A small triangle too easily passes for a box with one keypoint.
  if (whole.longest_row > 8 && std::ranges::any_of(suspicions, &Suspicion::of_keypoints))
    task_judge_.suspect_keypoints();
  task_judge_.judge(diagnostics_);
  for (const Suspicion& suspicion : suspicions) {
    for (const Scanned& one : scans) {
      if (suspicion.concerns(one.labels.evidence))
        diagnostics_.warn(split, *suspicion.type, one.label_path, 0, suspicion.message);
    }
  }
  // In detection, a lost coordinate hardly changes the box.
  if (rules_.task != TaskKind::detect && whole.confidences < objects / 2) {
    for (const Scanned& one : scans) {
      if (one.labels.evidence.confidences > 0 && one.labels.problem_count == 0)
        diagnostics_.warn(split, kSpareNumber, one.label_path);
    }
  }
  if (suspicions.empty() && whole.confidences > 0) {
    log::info("{}: rows with one number to spare, which is ignored as a confidence: {}.", split,
              with_commas(whole.confidences));
  }
}

fs::path LabelReader::warn_of_orphans(std::string_view split, std::span<const fs::path> images) {
  fs::path first;
  for (const fs::path& image : images) {
    if (!image_folders_.insert(image.parent_path()).second) continue;
    for (const fs::path& orphan : orphans_of(image.parent_path(), *format_)) {
      diagnostics_.warn(split, kOrphan, orphan);
      if (first.empty()) first = orphan;
    }
  }
  return first;
}

void LabelReader::refuse_unlabelled(std::string_view split, const fs::path& image, const fs::path& orphan) {
  std::vector<std::string> tried;
  for (const fs::path& place : label_places(image, *format_)) tried.push_back(place.string());
  std::string message =
      fmt::format("no label file was found for this or any other {} image. Put it at {}.", split, join(tried, " or "));
  if (const std::string name = orphan.filename().string(); !name.empty()) {
    message +=
        fmt::format(" There are label files that match no image, such as {}, while the images have names such as {}.",
                    orphan.string(), image.filename().string());
    if (without_upload_hash(name) != name)
      message += " Label Studio puts a hash in front of each name: remove it, or export as JSON.";
  }
  diagnostics_.blockers.add({image.string(), 0, std::move(message)});
}

Split LabelReader::read(std::string_view split, const std::vector<fs::path>& images) {
  choose_format(images);
  if (format_ == &yolo_format && !rules_.single_class) pair_class_lists(images);
  const auto scan_without_messages = [&](size_t i) {
    Scanned scanned = scan(images[i]);
    scanned.labels.problems = std::vector<Problem>();
    return scanned;
  };
  std::vector<Scanned> scans =
      shared_scan(ranks_, fmt::format("Scanning {}", split), images, scan_without_messages, [](Scanned& one) {
        LabelFile& labels = one.labels;
        return std::tie(one.facts, one.label_path, labels.annotations, labels.geometry, labels.problem_count,
                        labels.duplicates, labels.without_area, labels.without_box, labels.unknown_angles,
                        labels.evidence, labels.tasks, labels.uses_class_zero, labels.uses_class_past_last);
      });

  const fs::path orphan = warn_of_orphans(split, images);
  const bool labelled = std::ranges::any_of(scans, [](const Scanned& one) { return !one.label_path.empty(); });
  // A test split's labels are often kept secret.
  if (!labelled && split != "test") refuse_unlabelled(split, images.front(), orphan);
  judge(split, scans);
  Split result;
  result.reserve(images.size());
  for (size_t i = 0; i < images.size(); ++i) {
    auto& [facts, label_path, labels] = scans[i];
    if (labelled || split == "test") add_warnings(split, images[i], scans[i]);
    uses_class_zero_ |= labels.uses_class_zero;
    uses_class_past_last_ |= labels.uses_class_past_last;
    if (labels.problem_count > 0) {
      reject(images[i], labels.problem_count);
      continue;
    }
    result.push_back({.path = images[i],
                      .width = facts.size.width,
                      .height = facts.size.height,
                      .annotations = std::move(labels.annotations),
                      .geometry = std::move(labels.geometry),
                      .content_hash = facts.hash,
                      .samples = facts.samples});
  }
  return result;
}

void LabelReader::finish() {
  if (!uses_class_past_last_ || uses_class_zero_) return;
  const std::string past_last = fmt::format("class {} is out of range", rules_.classes);
  for (Problem& problem : diagnostics_.errors.kept) {
    if (problem.message.starts_with(past_last)) problem.message += " No label uses class 0, so the ids may be 1-based.";
  }
}

}  // namespace yolamp::data
