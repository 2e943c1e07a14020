#include "trainer/inference/sources.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "common/error.h"
#include "common/files.h"
#include "common/folders.h"
#include "common/log.h"
#include "common/text.h"
#include "data/images/header.h"
#include "data/images/names.h"
#include "data/readers/layouts/image_lists.h"
#include "data/readers/paths.h"
#include "data/video/ffmpeg.h"
#include "trainer/inference/patterns.h"

namespace yolamp::inference {
namespace fs = std::filesystem;
namespace {

fs::path absolute_path(const fs::path& path) { return data::tidy(fs::absolute(path)); }

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Empty unless it is a regular file that can be read. Whatever is wrong with it is reported when its turn comes.
std::string first_bytes(const fs::path& file) {
  const std::optional<struct stat> status = stat_of(file);
  if (!status || !S_ISREG(status->st_mode)) return {};
  try {
    return read_part(file, 0, 1024, ErrorKind::data);
  } catch (const UnreadableFile&) {
    return {};
  }
}

// TypeScript shares its extensions with MPEG transport streams.
bool is_typescript(const fs::path& file) {
  return (file.extension() == ".ts" || file.extension() == ".mts") && first_bytes(file).find('\0') == std::string::npos;
}

// A file that holds an image is one, whatever its extension is. `name` is its place among the results.
Source source_of(const fs::path& file, fs::path name) {
  if (data::is_image_name(file)) return {file, name};
  const bool is_video = data::is_video_name("unhidden" + file.extension().string());
  if (!is_video || data::image_format(first_bytes(file))) return {file, name += ".jpg"};
  return {.path = file, .picture = name.replace_extension(".mp4"), .is_video = true};
}

void leave_out_results(std::vector<fs::path>& files, const EarlierResults& results) {
  const auto earlier =
      std::ranges::stable_partition(files, [&](const fs::path& file) { return !results.contains(file); });
  if (earlier.empty()) return;
  log::info("Left out {} {} in {}*, as earlier results.", earlier.size(),
            std::ranges::all_of(earlier, data::is_image_name) ? "images" : "files", results.folder.string());
  files.erase(earlier.begin(), earlier.end());
}

// Images come before videos, as in Ultralytics.
void put_in_order(std::vector<fs::path>& files) {
  std::erase_if(files, is_typescript);
  std::ranges::sort(files, {}, &fs::path::native);
  std::ranges::stable_partition(files, data::is_image_name);
}

void add_folder(const fs::path& folder, const EarlierResults& results, std::vector<Source>& sources) {
  std::vector<fs::path> files = data::list_images_and_videos(folder, folder);
  if (!results.contains(folder)) leave_out_results(files, results);
  put_in_order(files);
  // Someone who has no ffmpeg may well want only the images.
  const auto videos = std::ranges::find_if(files, data::is_video_name);
  if (videos != files.begin() && videos != files.end() && !data::has_ffmpeg()) {
    log::warn("The videos in {} are left out ({}; first: {}), since they need ffmpeg. {}.", folder.string(),
              files.end() - videos, videos->string(), data::kInstallFfmpeg);
    files.erase(videos, files.end());
  }
  for (const fs::path& file : files) sources.push_back(source_of(file, file.lexically_relative(folder)));
}

void add_file(const fs::path& file, std::vector<Source>& sources) {
  const bool is_list = lower_case(file.extension().string()) == ".txt";
  for (const fs::path& one : is_list ? data::list_images_and_videos(file, ".") : std::vector{file})
    sources.push_back(source_of(one, one.filename()));
}

std::vector<fs::path> images_and_videos_matching(const fs::path& pattern) {
  std::vector<fs::path> files = matches_of(pattern);
  std::erase_if(files, [](const fs::path& file) {
    return !(data::is_image_name(file) || data::is_video_name(file)) || is_folder(file);
  });
  put_in_order(files);
  return files;
}

void add_pattern(const fs::path& pattern, const EarlierResults& results, std::vector<Source>& sources) {
  std::vector<fs::path> files = images_and_videos_matching(pattern);
  if (files.empty()) files = images_and_videos_matching(pattern / "**");
  if (files.empty())
    fail(ErrorKind::data, "{}: there is no such file, and no image or video matches it as a pattern.",
         pattern.string());
  if (!std::ranges::all_of(files, [&](const fs::path& file) { return results.contains(file); }))
    leave_out_results(files, results);
  for (const fs::path& file : files) sources.push_back(source_of(file, file.filename()));
}

void refuse_live_source(const std::string& word) {
  if (word.starts_with("/dev/video") || ((is_number(word) || word == "screen") && !is_present(word))) {
    fail(ErrorKind::data,
         "{}: --source takes no camera or screen, and there is no such file or folder. Record a video, and give that.",
         word);
  }
  if (word.find("://") != std::string::npos && !is_present(word))
    fail(ErrorKind::data, "{}: --source takes no URL or stream. Download or record it, and give the file.", word);
}

// The second source named a.* becomes a-2.*, or the next number that is free. A picture and its label file share a
// stem. Images choose first, so that a video beside them changes none of their names.
void make_names_unique(std::vector<Source>& sources) {
  std::set<std::string> taken;
  std::map<std::string, int> uses;
  int renamed = 0;
  const auto name_all = [&](bool videos) {
    auto chosen = sources | std::views::filter([&](const Source& source) { return source.is_video == videos; });
    for (Source& source : chosen) {
      source.stem = fs::path(source.picture).replace_extension().string();
      taken.insert(source.stem);
    }
    for (Source& source : chosen) {
      int& number = uses[source.stem];
      if (++number == 1) continue;
      while (!taken.insert(fmt::format("{}-{}", source.stem, number)).second) ++number;
      source.stem += fmt::format("-{}", number);
      source.picture = source.stem + source.picture.extension().string();
      if (++renamed == 1) {
        log::info("{} that share a name are numbered: the results of {} go by {}.", videos ? "Files" : "Images",
                  source.path.string(), source.stem);
      }
    }
  };
  name_all(false);
  // The image a_7.jpg has the label file that frame 7 of the video a.mp4 would have, so it takes the name a too.
  for (const Source& source : sources) {
    uses.try_emplace(source.stem, 1);
    const size_t mark = source.stem.rfind('_');
    if (mark == std::string::npos || !is_number(source.stem.substr(mark + 1))) continue;
    uses.try_emplace(*taken.insert(source.stem.substr(0, mark)).first, 1);
  }
  name_all(true);
}

}  // namespace

bool EarlierResults::contains(const fs::path& path) const {
  const std::string text = absolute_path(path).string();
  const std::string start = absolute_path(folder).string();
  if (!text.starts_with(start)) return false;
  const std::string ending = text.substr(start.size(), text.find('/', start.size()) - start.size());
  return ending.empty() || is_number(ending.substr(ending.starts_with(separator) ? separator.size() : 0));
}

std::vector<Source> find_sources(std::span<const std::string> words, const EarlierResults& results) {
  std::vector<Source> sources;
  for (const std::string& word : words) {
    refuse_live_source(word);
    const size_t before = sources.size();
    if (is_folder(word)) {
      add_folder(word, results, sources);
    } else if (is_present(word)) {
      add_file(word, sources);
    } else if (is_pattern(word)) {
      add_pattern(word, results, sources);
    } else {
      fail(ErrorKind::data,
           "{}: there is no such file or folder. --source takes images, videos, folders, patterns and .txt lists.",
           word);
    }
    if (sources.size() == before)
      fail(ErrorKind::data, "{} has no images (JPEG, PNG, BMP, TIFF or WebP) and no videos.", word);
  }
  make_names_unique(sources);
  return sources;
}

}  // namespace yolamp::inference
