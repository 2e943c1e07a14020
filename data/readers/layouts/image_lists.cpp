#include "data/readers/layouts/image_lists.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "common/files.h"
#include "common/folders.h"
#include "common/retry.h"
#include "common/text.h"
#include "data/images/names.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

// Follows symbolic links, except those that lead back into `open_folders`.
void walk(const fs::path& folder, bool with_videos, std::vector<fs::path>& open_folders,
          std::vector<fs::path>& images) {
  fs::path real;
  std::ignore = retry_read(folder, [&](std::error_code& error) { real = fs::canonical(folder, error); });
  if (std::ranges::count(open_folders, real) != 0) return;
  open_folders.push_back(std::move(real));
  for (const fs::directory_entry& entry : list_folder(folder)) {
    if (entry.path().filename().string().starts_with('.')) continue;
    // The listing usually gives the type. If it takes a further call and that fails, the call is retried.
    std::error_code unknown;
    if (entry.is_directory(unknown) || (unknown && is_folder(entry.path()))) {
      walk(entry.path(), with_videos, open_folders, images);
    } else if (is_image_name(entry.path()) || is_unread_image_name(entry.path()) ||
               (with_videos && is_video_name(entry.path()))) {
      images.push_back(entry.path());
    }
  }
  open_folders.pop_back();
}

// The images under a folder, in any format.
std::vector<fs::path> images_under(const fs::path& folder, bool with_videos = false) {
  std::vector<fs::path> open_folders;
  std::vector<fs::path> images;
  walk(folder, with_videos, open_folders, images);
  return images;
}

constexpr WarningType kUnreadFormat{"unread_format", "images or videos in a format that is not read, left out",
                                    "this format is not read, so the file is left out. Convert it to JPEG or PNG."};

void remove_unread_formats(std::vector<fs::path>& images, std::string_view split, Diagnostics& diagnostics) {
  const auto rest = std::ranges::stable_partition(images, is_image_name);
  std::set<fs::path> unread(rest.begin(), rest.end());
  images.erase(rest.begin(), rest.end());
  if (unread.empty()) return;
  // A file that has been converted is not missed.
  std::set<fs::path> stems;
  for (const fs::path& image : images) stems.insert(fs::path(image).replace_extension());
  std::erase_if(unread, [&](fs::path file) { return stems.contains(file.replace_extension()); });
  if (unread.empty()) return;
  for (const fs::path& file : unread) diagnostics.warn(split, kUnreadFormat, file);
  Diagnostics::WarningGroup& group = diagnostics.group_of(split, kUnreadFormat);
  std::set<std::string> formats;
  for (const Problem& one : group.cases.kept) formats.insert(lower_case(fs::path(one.file).extension().string()));
  group.examples =
      fmt::format("{}; first: {}. Convert them to JPEG or PNG",
                  join(std::vector<std::string>(formats.begin(), formats.end())), group.cases.kept.front().file);
}

// Finds the images of the lines of one list.
class ListReader {
 public:
  ListReader(const fs::path& list, const fs::path& root, std::string_view split, Diagnostics& diagnostics)
      : list_(list), root_(root), split_(split), diagnostics_(diagnostics) {}

  std::vector<fs::path> read(bool with_videos = false) {
    const std::string text = read_text(list_, ErrorKind::data);
    const fs::path voc = voc_root_of(list_);
    if (!voc.empty()) index_ids(image_folder_in(voc));
    for (const std::string_view row : split(text, '\n')) {
      ++line_;
      const fs::path path = typed_path(row);
      if (path.empty() || trim(row).starts_with('#') || path.filename().string().starts_with('.')) continue;
      if ((is_image_name(path) || (with_videos && is_video_name(path))) && !by_id_.contains(path.string())) {
        read_path(path);
      } else if (is_unread_image_name(path) && !by_id_.contains(path.string())) {
        reject(path, fmt::format("the format {} is not read. Convert the image to JPEG or PNG, or remove the line.",
                                 path.extension().string()));
      } else if (!voc_folder_.empty()) {
        read_id(path);
      } else {
        reject(path, "this is not the path of an image. A list has one on each line.");
      }
    }
    return std::move(images_);
  }

 private:
  // The VOC folder of a list such as ImageSets/Main/train.txt or ImageSets/train.txt, or an empty path for any other
  // list.
  static fs::path voc_root_of(const fs::path& list) {
    const fs::path folder = fs::absolute(list).parent_path();
    for (const fs::path& sets : {folder, folder.parent_path()}) {
      if (lower_case(sets.filename().string()) == "imagesets") return tidy(sets.parent_path());
    }
    return {};
  }

  void reject(const fs::path& path, std::string message) {
    diagnostics_.errors.add({list_.string(), line_, std::move(message)});
    diagnostics_.skipped.push_back(printable(path.native(), 300));
  }

  void add(const fs::path& typed, const fs::path& image) {
    if (const auto [first, is_first] = first_named_.try_emplace(image.native(), typed.native()); !is_first)
      diagnostics_.warn(split_, kRepeatedImage, list_, line_,
                        repeated_image_message(first->second, typed.native(), image));
    images_.push_back(image);
  }

  void read_path(const fs::path& path) {
    const fs::path folder = list_.parent_path();
    std::vector<fs::path> places{folder / path, root_ / path, fs::absolute(path), folder.parent_path() / path};
    if (!voc_folder_.empty()) places.push_back(voc_folder_ / path);
    // Darknet's lists are relative to its own folder, in which data/ is the data set.
    if (*path.begin() == "data") places.push_back(folder / path.lexically_relative("data"));
    if (const auto found = std::ranges::find_if(places, is_present); found != places.end()) {
      add(path, tidy(*found));
      return;
    }
    for (const fs::path& base : {folder, root_}) {
      const fs::path moved = find_tail(base, path);
      if (moved.empty()) continue;
      diagnostics_.warn(split_, kMovedImage, list_, line_);
      add(path, moved);
      return;
    }
    reject(path, fmt::format("there is no {}. Correct the line or remove it.{}", printable(places[0].native(), 300),
                             accent_hint(path.native())));
  }

  // Pascal VOC lists an image with no folder and no extension.
  void index_ids(const fs::path& folder) {
    voc_folder_ = folder;
    std::vector<fs::path> images = images_under(folder);
    std::erase_if(images, is_unread_image_name);
    std::ranges::sort(images, {}, &fs::path::native);
    for (const fs::path& image : images)
      by_id_.emplace(image.lexically_relative(folder).replace_extension().string(), image);
  }

  void read_id(const fs::path& id) {
    if (const auto found = by_id_.find(id.string()); found != by_id_.end()) {
      add(id, found->second);
    } else {
      reject(id, fmt::format("there is no image '{}' in {}. Correct the line or remove it.",
                             printable(id.native(), 300), voc_folder_.string()));
    }
  }

  const fs::path& list_;
  const fs::path& root_;
  std::string_view split_;
  Diagnostics& diagnostics_;
  fs::path voc_folder_;
  std::unordered_map<std::string, fs::path> by_id_;
  std::unordered_map<std::string, std::string> first_named_;  // how the list first names each image
  int line_ = 0;
  std::vector<fs::path> images_;
};

}  // namespace

fs::path image_folder_in(const fs::path& root) {
  for (const char* name : {"JPEGImages", "images"}) {
    if (const fs::path folder = child_named(root, name); is_folder(folder)) return folder;
  }
  return is_folder(root / "data") && is_folder(root / "labels") ? root / "data" : root;
}

std::vector<fs::path> list_images(const fs::path& place, const fs::path& root, std::string_view split,
                                  Diagnostics& diagnostics) {
  if (!is_folder(place))
    return is_image_name(place) ? std::vector{place} : ListReader(place, root, split, diagnostics).read();
  std::vector<fs::path> images = images_under(place);
  remove_unread_formats(images, split, diagnostics);
  return images;
}

std::vector<fs::path> list_images_and_videos(const fs::path& place, const fs::path& root) {
  Diagnostics diagnostics;
  const std::string name = place.filename().string();
  std::vector<fs::path> files;
  if (is_folder(place)) {
    std::vector<fs::path> images;
    for (fs::path& file : images_under(place, true)) (is_video_name(file) ? files : images).push_back(std::move(file));
    remove_unread_formats(images, name, diagnostics);
    files.insert(files.begin(), images.begin(), images.end());
  } else {
    files = ListReader(place, root, name, diagnostics).read(true);
  }
  diagnostics.blockers = std::exchange(diagnostics.errors, {});
  diagnostics.report_and_throw(false);
  return files;
}

std::vector<fs::path> images_of_split(std::span<const fs::path> places, const fs::path& root, std::string_view split,
                                      std::string_view named_in, Diagnostics& diagnostics) {
  std::vector<fs::path> images;
  std::unordered_map<std::string, const fs::path*> first_place;
  for (const fs::path& place : places) {
    std::vector<fs::path> found = list_images(place, root, split, diagnostics);
    if (found.empty()) {
      fail(ErrorKind::data, "{}: {} has no images (JPEG, PNG, BMP, TIFF or WebP) for the '{}' split.", named_in,
           place.string(), split);
    }
    for (fs::path& image : found) {
      const fs::path* first = places.size() > 1 ? first_place.emplace(image.native(), &place).first->second : &place;
      if (first != &place) {
        diagnostics.warn(split, kRepeatedImage, image, 0,
                         fmt::format("this image is in both {} and {}. Unless that is meant, remove one.",
                                     first->string(), place.string()));
      }
      images.push_back(std::move(image));
    }
  }
  std::ranges::sort(images, {}, &fs::path::native);
  return images;
}

bool is_empty_place(const fs::path& place) {
  if (is_folder(place)) return images_under(place).empty();
  return is_present(place) && !is_image_name(place) && trim(read_text(place, ErrorKind::data)).empty();
}

}  // namespace yolamp::data
