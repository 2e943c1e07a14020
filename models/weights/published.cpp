#include "models/weights/published.h"

#include <algorithm>
#include <array>

#include "common/files.h"
#include "common/folders.h"
#include "common/log.h"
#include "common/text.h"

namespace yolamp::models {
namespace fs = std::filesystem;
namespace {

struct WeightsRelease {
  std::string_view licence;
  std::string_view url;
};

constexpr WeightsRelease kYolov5Release{"GPL-3.0", "https://github.com/ultralytics/yolov5/releases/download/v7.0"};
constexpr WeightsRelease kAssetsRelease{"AGPL-3.0", "https://github.com/ultralytics/assets/releases/download/v8.4.0"};

// Its files are named by the prefix, one letter of `scales`, and the suffix.
struct PublishedFamily {
  std::string_view prefix;
  std::string_view scales;
  std::string_view suffix;
  WeightsRelease release;
};

// Newer families come first, so that the common misspelling yolov11n is taken for yolo11n, and not for yolov10n.
constexpr auto kPublishedFamilies = std::to_array<PublishedFamily>({
    {"yolo26", "nsmlx", ".pt", kAssetsRelease},      {"yolo11", "nsmlx", ".pt", kAssetsRelease},
    {"yolov10", "nsmblx", ".pt", kAssetsRelease},    {"yolov9", "tsmc", ".pt", kAssetsRelease},
    {"yolov8", "nsmlx", ".pt", kAssetsRelease},      {"yolov8", "nsmlx", "-oiv7.pt", kAssetsRelease},
    {"yolov5", "nsmlx", "u.pt", kAssetsRelease},     {"yolov5", "nsmlx", "6u.pt", kAssetsRelease},
    {"yolov5", "nsmlx", ".pt", kYolov5Release},      {"yolov5", "nsmlx", "6.pt", kYolov5Release},
    {"yolo26", "nsmlx", "-obb.pt", kAssetsRelease},  {"yolo26", "nsmlx", "-seg.pt", kAssetsRelease},
    {"yolo26", "nsmlx", "-pose.pt", kAssetsRelease}, {"yolo11", "nsmlx", "-obb.pt", kAssetsRelease},
    {"yolo11", "nsmlx", "-seg.pt", kAssetsRelease},  {"yolo11", "nsmlx", "-pose.pt", kAssetsRelease},
    {"yolov8", "nsmlx", "-obb.pt", kAssetsRelease},  {"yolov8", "nsmlx", "-seg.pt", kAssetsRelease},
    {"yolov8", "nsmlx", "-pose.pt", kAssetsRelease},
});

// A wrong checksum would refuse a good file, so one is listed only once it has been computed from the publisher's file.
std::string_view known_sha256(std::string_view name) {
  return name == "yolov5n.pt" ? "4f180cf23ba0717ada0badd6c685026d73d48f184d00fc159c2641284b2ac0a3" : "";
}

std::string how_to_get(const fs::path& missing) {
  const std::string name = missing.filename().string();
  if (const fs::path ours = fs::path(missing).replace_extension("safetensors"); is_present(ours))
    return fmt::format("A run writes its .pt files when it finishes. Until then, use {}.", ours.string());
  const bool is_bare = !missing.has_parent_path();
  if (find_published(name) != nullptr || (is_bare && is_weights_name(name) && !weights_mirror().empty())) {
    return fmt::format("To get it, {}run: yolamp download {}", is_bare ? "" : "give its name without a folder, and ",
                       name);
  }
  return fmt::format("Check the path, or get pretrained weights with yolamp download.{}",
                     is_bare ? suggest_published(name) : "");
}

}  // namespace

const std::vector<PublishedWeights>& published_weights() {
  static const std::vector<PublishedWeights> listed = [] {
    std::vector<PublishedWeights> all;
    for (const auto& [prefix, scales, suffix, release] : kPublishedFamilies) {
      for (const char scale : scales) {
        const std::string name = fmt::format("{}{}{}", prefix, scale, suffix);
        all.push_back({.name = name,
                       .url = fmt::format("{}/{}", release.url, name),
                       .licence = release.licence,
                       .sha256 = known_sha256(name)});
      }
    }
    return all;
  }();
  return listed;
}

const PublishedWeights* find_published(std::string_view name) {
  const auto found = std::ranges::find(published_weights(), name, &PublishedWeights::name);
  return found != published_weights().end() ? &*found : nullptr;
}

std::string suggest_published(std::string_view name) {
  std::vector<std::string> names;
  std::ranges::transform(published_weights(), std::back_inserter(names), &PublishedWeights::name);
  return did_you_mean(fs::path(name).replace_extension("pt").string(), names);
}

std::string weights_mirror() {
  std::string url = environment("YOLAMP_WEIGHTS_URL");
  while (url.size() > 1 && url.ends_with('/')) url.pop_back();
  return url;
}

bool is_weights_name(std::string_view name) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.";
  constexpr auto kEndings = std::to_array<std::string_view>({".pt", ".safetensors"});
  return name.find_first_not_of(kPlain) == std::string_view::npos && !name.starts_with('-') &&
         has_extension(name, kEndings);
}

std::optional<fs::path> weights_cache() {
  const std::optional<fs::path> cache = cache_location();
  if (!cache) return std::nullopt;
  return *cache / "weights";
}

std::optional<fs::path> downloaded_weights(const fs::path& given) {
  const std::optional<fs::path> cache = weights_cache();
  if (!cache || !is_weights_name(given.string()) || surely_exists(given) || !is_present(*cache / given))
    return std::nullopt;
  return *cache / given;
}

fs::path find_weights(const fs::path& given) {
  if (const std::optional<fs::path> downloaded = downloaded_weights(given)) {
    log::info("Using the downloaded {}.", downloaded->string());
    return *downloaded;
  }
  if (surely_exists(given)) return given;
  fail(ErrorKind::data, "{}: no such file. Nothing is downloaded unless you ask. {}", given.string(),
       how_to_get(given));
}

}  // namespace yolamp::models
