#include "data/readers/label_places.h"

#include <algorithm>

#include "common/files.h"
#include "common/retry.h"
#include "common/text.h"
#include "data/parallel.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

// Appends copies of `path` in which one occurrence of the folder `from` is replaced by one of `to`, innermost first.
// The match ignores case.
void add_swapped(const std::string& path, std::string_view from, std::initializer_list<std::string_view> to,
                 std::vector<fs::path>& places) {
  const std::string lower = lower_case(path);
  for (size_t at = lower.rfind(from); at != std::string::npos;
       at = at == 0 ? std::string::npos : lower.rfind(from, at - 1)) {
    for (const std::string_view folder : to) {
      if (folder != "/Labels/" || path[at + 1] == 'I')
        places.emplace_back(std::string(path).replace(at, from.size(), folder));
    }
  }
}

// These are the folders of DOTA's own downloads, of MMRotate, and of Ultralytics' converter.
std::vector<fs::path> places_only_for_dota(const fs::path& beside) {
  std::vector<fs::path> places;
  add_swapped(beside, "/images/",
              {"/labelTxt/", "/labelTxt-v1.0/labelTxt/", "/labelTxt-v1.0/", "/labelTxt-v1.5/", "/annfiles/"}, places);
  add_swapped(beside.parent_path().concat("_original") / beside.filename(), "/images/", {"/labels/"}, places);
  places.push_back(beside.parent_path() / "labelTxt" / beside.filename());
  return places;
}

}  // namespace

std::vector<fs::path> label_places(const fs::path& image, const LabelFormat& format) {
  const std::string beside = fs::path(image).replace_extension(format.extension).string();
  std::vector<fs::path> places;
  if (&format == &yolo_format) {
    add_swapped(beside, "/images/", {"/labels/", "/Labels/"}, places);
    places.emplace_back(beside);
    add_swapped(beside, "/jpegimages/", {"/labels/"}, places);
  } else if (&format == &dota_format) {
    places = places_only_for_dota(beside);
    add_swapped(beside, "/images/", {"/labels/"}, places);
    places.emplace_back(beside);
  } else {
    add_swapped(beside, "/jpegimages/", {"/Annotations/", "/annotations/"}, places);
    add_swapped(beside, "/images/", {"/annotations/", "/Annotations/", "/labels/", "/Labels/"}, places);
    places.emplace_back(beside);
  }
  // FiftyOne calls its folder of images "data".
  const std::string folder = image.parent_path().filename().string();
  if (const size_t at = beside.rfind("/data/"); at != std::string::npos && (places.size() == 1 || folder == "data"))
    places.emplace_back(std::string(beside).replace(at + 1, 4, "labels"));
  if (const size_t at = folder.find("images"); at != std::string::npos && folder != "images") {
    places.push_back(image.parent_path().replace_filename(std::string(folder).replace(at, 6, "labels")) /
                     fs::path(beside).filename());
  }
  return places;
}

fs::path find_label(const fs::path& image, const LabelFormat& format) {
  for (const fs::path& place : label_places(image, format)) {
    fs::file_status status;
    std::ignore = retry_read(place, [&](std::error_code& error) { status = fs::symlink_status(place, error); });
    if (status.type() != fs::file_type::not_found) return place;
  }
  return {};
}

bool any_has_label(std::span<const fs::path> images, const LabelFormat& format) {
  bool found = false;
  for (const fs::path& image : images) {
    const fs::path file = find_label(image, format);
    if (file.empty()) continue;
    if (format.extension != dota_format.extension) return true;
    if (&format == &dota_format && std::ranges::count(label_places(image, yolo_format), file) == 0) return true;
    // Where the labels of both YOLO and DOTA may be, the first file with any text decides.
    const std::string start = start_of(file);
    if (!trim(start).empty()) return dota_format.recognises(start) == (&format == &dota_format);
    found = true;
  }
  return found;
}

const LabelFormat* format_of_labels(std::span<const fs::path> images) {
  for (const LabelFormat* format : image_label_formats()) {
    if (any_has_label(images, *format)) return format;
  }
  return nullptr;
}

void for_each_label(std::span<const fs::path> images, const LabelFormat& format,
                    const std::function<void(const std::string&)>& read) {
  for_each_with_progress("Finding the classes", images.size(), [&](size_t i) {
    const fs::path file = find_label(images[i], format);
    try {
      if (!file.empty()) read(read_text(file, ErrorKind::data));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::data) throw;
    }
  });
}

}  // namespace yolamp::data
