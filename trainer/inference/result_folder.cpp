#include "trainer/inference/result_folder.h"

#include <algorithm>
#include <map>

#include "common/files.h"
#include "common/folders.h"
#include "data/readers/label_places.h"
#include "data/readers/paths.h"

namespace yolamp::inference {
namespace fs = std::filesystem;
namespace {

// Empty if there is no such file.
std::string real_path(const fs::path& path) {
  std::error_code missing;
  return fs::canonical(path, missing).string();
}

std::string label_rows(const tasks::Task& task, std::span<const Detection> detections, data::Size size,
                       bool confidences) {
  std::string rows;
  for (const Detection& detection : detections) {
    const std::string geometry = task.label_fields(detection, size, confidences);
    if (geometry.empty()) continue;
    rows += fmt::format("{} {}", detection.class_id, geometry);
    rows += confidences ? fmt::format(" {:.6g}\n", detection.confidence) : "\n";
  }
  return rows;
}

// A class's name comes from the weights file, and must not lead out of the folder.
std::string folder_name(std::string name) {
  std::ranges::replace(name, '/', '_');
  std::ranges::replace(name, '\0', '_');
  return name.empty() || name.starts_with('.') ? "_" + name : name;
}

}  // namespace

ResultFolder::ResultFolder(const tasks::Task& task, SaveOptions options, std::span<const Source> sources,
                           std::vector<std::string> names)
    : task_(task), options_(std::move(options)), names_(std::move(names)) {
  if (!options_.saves_anything()) return;
  options_.folder = make_numbered_folder(options_.folder, options_.numbering);
  if (!options_.numbering.exist_ok) return;
  for (const Source& source : sources) {
    inputs_.insert(real_path(source.path));
    if (source.is_video) continue;
    for (const fs::path& labels : data::label_places(fs::absolute(source.path), data::yolo_format))
      inputs_.insert(real_path(labels));
  }
  inputs_.erase("");
  for (const Source& source : sources) {
    if (options_.pictures) refuse_input(path() / source.picture);
    if (options_.labels && !source.is_video) refuse_input(label_file(source.stem));
  }
}

fs::path ResultFolder::label_file(const std::string& stem) const { return path() / "labels" / (stem + ".txt"); }

void ResultFolder::refuse_input(const fs::path& file) const {
  if (inputs_.empty() || !inputs_.contains(real_path(file))) return;
  fail(ErrorKind::usage,
       "{}: a result would replace this file, which belongs to --source. Use another --project or --name, or leave out "
       "--exist-ok.",
       file.string());
}

fs::path ResultFolder::prepare(const fs::path& file) const {
  refuse_input(file);
  make_folders(file.parent_path());
  return file;
}

void ResultFolder::save(const Source& source, int64_t frame, data::Image& image,
                        std::span<const Detection> detections) const {
  const std::string stem = source.is_video ? fmt::format("{}_{}", source.stem, frame) : source.stem;
  if (options_.labels) {
    write_atomically(prepare(label_file(stem)), label_rows(task_, detections, image.size, options_.confidences));
  }
  std::map<std::string, int> crops_in;
  for (size_t i = 0; options_.crops && i < detections.size(); ++i) {
    const std::string folder = folder_name(names_[detections[i].class_id]);
    // A frame's crops of one class are a_7.jpg, a_7-2.jpg and so on, as in Ultralytics.
    const int number = ++crops_in[folder];
    const std::string ending = !source.is_video ? fmt::format("_{}", i) : number > 1 ? fmt::format("-{}", number) : "";
    data::write_image(prepare(path() / "crops" / folder / fmt::format("{}{}.jpg", stem, ending)),
                      task_.crop(image, detections[i]));
  }
  if (!options_.pictures) return;
  std::vector<data::Figure> figures;
  for (const Detection& detection : detections) figures.push_back(task_.figure(detection, image.size));
  data::draw_figures(image, figures, names_, options_.drawing);
  if (!source.is_video) data::write_image(prepare_picture(source), std::move(image));
}

}  // namespace yolamp::inference
