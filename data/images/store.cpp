#include "data/images/store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "common/files.h"
#include "common/folders.h"
#include "common/log.h"
#include "common/resources.h"
#include "common/text.h"
#include "data/images/decode.h"
#include "data/parallel.h"
#include "data/shapes.h"

namespace yolamp::data {
namespace fs = std::filesystem;

Image load_image(const LabelledImage& image, int least_long_side, const InputSpec& input) {
  if (image.shapes_seed) return as_input(paint_shapes(*image.shapes_seed, image.shapes_task), input, image.path);
  return read_image(image.path, least_long_side, input);
}

ImageStore::ImageStore(const Split& split, const LoaderOptions& options, std::optional<size_t> budget)
    : split_(split), input_(options.input), training_(options.training) {
  if (options.cache == ImageCache::none || split.empty()) return;
  // Generating an image is faster than reading a file, so generated images are never cached on disk.
  if (options.cache != ImageCache::disk || split.front().shapes_seed) {
    fill_ram(budget.value_or(options.cache_memory.value_or(available_memory() / 2)));
  } else {
    fill_disk(budget);
  }
}

std::shared_ptr<const Image> ImageStore::get(size_t index) const {
  if (index < in_ram_.size()) return in_ram_[index];
  std::optional<Image> image = index < cached_ ? disk_entry(index).read() : std::nullopt;
  return std::make_shared<const Image>(image ? std::move(*image) : prepare(index));
}

void ImageStore::read_ahead(size_t index) const {
  if (index < cached_ || split_[index].shapes_seed) return;
  const int file = open(split_[index].path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return;  // get() will report the error
  posix_fadvise(file, 0, 0, POSIX_FADV_WILLNEED);
  close(file);
}

Image ImageStore::prepare(size_t index) const {
  const Sheet layout = sheet(index);
  Image image = load_image(split_[index], training_ ? layout.long_side() : 0, input_);
  if (input_.is_tiled()) return layout.draw(image);
  return resize(std::move(image), layout.size(), training_ ? Shrinking::linear : Shrinking::area);
}

DiskCacheEntry ImageStore::disk_entry(size_t index) const {
  std::string variant = training_ ? "training" : "validation";
  if (input_.is_tiled()) variant += fmt::format("-tile{}-{}x{}", input_.tiling.size, input_.width, input_.height);
  return {folder_, split_[index].path, sheet(index).size(), variant, input_};
}

void ImageStore::fill_ram(size_t budget) {
  for (size_t used = 0; cached_ < split_.size(); ++cached_) {
    used += sheet(cached_).bytes();
    if (used > budget) break;
  }
  in_ram_.resize(cached_);
  for_each_with_progress("Caching images", cached_,
                         [&](size_t index) { in_ram_[index] = std::make_shared<const Image>(prepare(index)); });
  report("RAM", budget);
}

void ImageStore::fill_disk(std::optional<size_t> budget) {
  const std::optional<fs::path> root = cache_folder();
  if (!root) {
    log::warn("No images are cached: the cache folder cannot be written. Set XDG_CACHE_HOME, or use --cache ram.");
    return;
  }
  folder_ = *root / "images";
  std::error_code unknown_space;
  const size_t room = budget.value_or(fs::space(*root, unknown_space).available / 2);
  std::vector<char> current(split_.size());
  for_each_with_progress("Checking the cache", split_.size(),
                         [&](size_t index) { current[index] = static_cast<char>(disk_entry(index).is_current()); });
  for (size_t used = 0; cached_ < split_.size(); ++cached_) {
    if (current[cached_] == 0) used += sheet(cached_).bytes();
    if (used > room) break;
  }
  try {
    for_each_with_progress("Caching images", cached_, [&](size_t index) {
      if (current[index] != 0) return;
      // The entry stamps the source before it is decoded, so that an edit in between is noticed.
      const DiskCacheEntry entry = disk_entry(index);
      entry.write(prepare(index));
      current[index] = 1;
    });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::write) throw;
    cached_ = static_cast<size_t>(std::ranges::find(current, 0) - current.begin());
    log::warn("Cached only {} of {} images: {} The others are decoded when needed.", cached_, split_.size(),
              error.what());
    return;
  }
  report(folder_.string(), room);
}

void ImageStore::report(std::string_view place, size_t budget) const {
  size_t bytes = 0;
  for (size_t index = 0; index < split_.size(); ++index) bytes += sheet(index).bytes();
  const std::string_view use = training_ ? "training" : "validation";
  if (cached_ == split_.size()) {
    log::info("Cached {} {} images in {} ({}).", cached_, use, place, format_bytes(bytes));
  } else {
    log::warn(
        "Cached {} of {} {} images in {}: all would take {}, and {} can be spared. The others are decoded when "
        "needed.",
        cached_, split_.size(), use, place, format_bytes(bytes), format_bytes(budget));
  }
}

}  // namespace yolamp::data
