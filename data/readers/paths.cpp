#include "data/readers/paths.h"

#include <algorithm>

#include "common/files.h"
#include "common/text.h"
#include "data/images/decode.h"
#include "data/readers/problems.h"

namespace yolamp {
namespace fs = std::filesystem;
namespace {

// Follows symbolic links, except those that lead back into `open_folders`.
void walk(const fs::path& folder, std::vector<fs::path>& open_folders, std::vector<fs::path>& images) {
  fs::path real = fs::canonical(folder);
  if (std::ranges::count(open_folders, real) != 0) return;
  open_folders.push_back(std::move(real));
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with('.')) continue;
    std::error_code broken_link;
    if (entry.is_directory(broken_link)) {
      walk(entry.path(), open_folders, images);
    } else if (is_image_name(entry.path())) {
      images.push_back(entry.path());
    }
  }
  open_folders.pop_back();
}

std::vector<fs::path> read_list(const fs::path& list, const fs::path& root) {
  const std::string text = read_text(list, ErrorKind::data);
  std::vector<fs::path> images;
  std::vector<Problem> problems;
  int line = 0;
  for (const std::string_view row : split(text, '\n')) {
    ++line;
    const fs::path path = typed_path(row);
    if (path.empty() || trim(row).starts_with('#') || path.filename().string().starts_with('.')) continue;
    if (!is_image_name(path)) {
      problems.push_back(problem_at(list, line, "this is not the path of an image. A list has one on each line."));
      continue;
    }
    const std::vector<fs::path> places{list.parent_path() / path, root / path, fs::absolute(path)};
    if (const auto found = std::ranges::find_if(places, is_present); found != places.end()) {
      images.push_back(tidy(*found));
    } else {
      problems.push_back(
          problem_at(list, line, fmt::format("there is no {}. Correct the line or remove it.", places[0].string())));
    }
  }
  fail_on(problems);
  return images;
}

}  // namespace

bool is_present(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

fs::path typed_path(std::string_view text) {
  text = trim(text);
  if (text.size() >= 2 && text.front() == '"' && text.back() == '"') text = text.substr(1, text.size() - 2);
  std::string path(text);
  std::ranges::replace(path, '\\', '/');
  return path.starts_with("~/") ? environment("HOME") + path.substr(1) : path;
}

fs::path tidy(const fs::path& path) {
  fs::path normal = path.lexically_normal();
  if (!normal.has_filename()) normal = normal.parent_path();
  std::error_code error;
  const bool same =
      std::ranges::count(path, fs::path("..")) == 0 || !is_present(path) || fs::equivalent(path, normal, error);
  return same ? normal : path;
}

std::vector<fs::path> list_images(const fs::path& place, const fs::path& root) {
  if (!is_folder(place)) return is_image_name(place) ? std::vector{place} : read_list(place, root);
  std::vector<fs::path> open_folders;
  std::vector<fs::path> images;
  try {
    walk(place, open_folders, images);
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::data, "{}: cannot list this folder: {}.", (error.path1().empty() ? place : error.path1()).string(),
         error.code().message());
  }
  return images;
}

std::vector<fs::path> label_places(const fs::path& image) {
  constexpr std::string_view kImages = "/images/";
  const std::string beside = fs::path(image).replace_extension(".txt").string();
  const std::string lower = lower_case(beside);
  std::vector<fs::path> places;
  for (size_t at = lower.rfind(kImages); at != std::string::npos;
       at = at == 0 ? std::string::npos : lower.rfind(kImages, at - 1)) {
    places.emplace_back(std::string(beside).replace(at, kImages.size(), "/labels/"));
    if (beside[at + 1] == 'I') places.emplace_back(std::string(beside).replace(at, kImages.size(), "/Labels/"));
  }
  places.emplace_back(beside);
  return places;
}

}  // namespace yolamp
