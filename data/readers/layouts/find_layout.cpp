#include "data/readers/layouts/find_layout.h"

#include <algorithm>
#include <array>

#include "common/folders.h"
#include "common/text.h"
#include "data/readers/label_places.h"
#include "data/readers/layouts/catalogue_layout.h"
#include "data/readers/layouts/darknet_data.h"
#include "data/readers/layouts/data_yaml.h"
#include "data/readers/layouts/folder_layout.h"
#include "data/readers/layouts/split_names.h"
#include "data/readers/layouts/zip.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace fs = std::filesystem;
namespace {

constexpr auto kYaml = std::to_array<std::string_view>({".yaml", ".yml"});
constexpr auto kDarknet = std::to_array<std::string_view>({".data"});
constexpr auto kZip = std::to_array<std::string_view>({".zip"});
constexpr auto kOtherArchives = std::to_array<std::string_view>({".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar"});

std::vector<std::string> names_of(const std::vector<fs::path>& files) {
  std::vector<std::string> names(files.size());
  std::ranges::transform(files, names.begin(), [](const fs::path& file) { return file.filename().string(); });
  return names;
}

[[noreturn]] void refuse_absent(const fs::path& data) {
  std::vector<std::string> near = names_of(files_in(data.has_parent_path() ? data.parent_path() : ".", kYaml));
  near.emplace_back(kShapesDataset);
  fail(ErrorKind::data,
       "{}: there is no such file or folder. --data takes a data YAML, a folder, a .zip, a file of labels such as a "
       "COCO JSON, a Darknet .data file or '{}'.{}",
       data.string(), kShapesDataset, did_you_mean(data.filename().string(), near));
}

// The file called `usual`, or else the folder's only file with one of the `extensions`. Returns an empty path if it has
// none.
fs::path only_file_in(const fs::path& folder, std::span<const std::string_view> extensions, std::string_view usual) {
  const std::vector<fs::path> files = files_in(folder, extensions);
  if (std::ranges::count(files, folder / usual) > 0) return folder / usual;
  if (files.size() > 1) {
    fail(ErrorKind::data, "{0}: this folder has no {1}, but has {2}. Give one of them to --data, as in --data {3}.",
         folder.string(), usual, join(names_of(files)), files.front().string());
  }
  return files.empty() ? fs::path() : files.front();
}

bool has_label_files(const fs::path& folder) {
  Diagnostics ignored;
  const FolderLayout layout(folder, ignored);
  try {
    return std::ranges::any_of(kSplits, [&](std::string_view split) {
      // An export stays the one that is read if DOTA's text was made from it.
      const LabelFormat* format = format_of_labels(find_source(layout, split).images);
      return format != nullptr && format != &dota_format;
    });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::data) throw;
    return false;
  }
}

// The layout of a folder, from everything in it but a YAML.
std::unique_ptr<Layout> layout_of_folder(const DatasetOptions& options, Catalogues& catalogues,
                                         Diagnostics& diagnostics) {
  const fs::path folder = options.data;
  if (const CatalogueFiles coco = find_coco_files(folder, options.task.kind); !coco.empty())
    return std::make_unique<CatalogueLayout>(coco, options, catalogues, diagnostics);
  if (const fs::path file = only_file_in(folder, kDarknet, "obj.data"); !file.empty())
    return std::make_unique<DarknetData>(file, options.root, diagnostics);
  // A tool's own export is often left beside the label files that were made from it, and then corrected.
  if (const CatalogueFiles others = find_other_catalogues(folder); !others.empty() && !has_label_files(folder))
    return std::make_unique<CatalogueLayout>(others, options, catalogues, diagnostics);
  return std::make_unique<FolderLayout>(folder, diagnostics);
}

std::unique_ptr<Layout> layout_of_yaml(const fs::path& file, DatasetOptions options, Catalogues& catalogues,
                                       Diagnostics& diagnostics) {
  auto yaml = std::make_unique<DataYaml>(file, options, diagnostics);
  if (yaml->has_only_classes()) {
    options.data = yaml->root().string();
    options.root.clear();
    yaml->take_splits_from(layout_of_folder(options, catalogues, diagnostics));
  }
  return yaml;
}

std::unique_ptr<Layout> layout_of_zip(const DatasetOptions& options, Catalogues& catalogues, Diagnostics& diagnostics) {
  DatasetOptions unpacked = options;
  unpacked.data = unpack_dataset(options.data).string();
  std::unique_ptr<Layout> layout = find_layout(unpacked, catalogues, diagnostics);
  layout->reason = fmt::format("a zip, unpacked in {}, with {}", unpacked.data, layout->reason);
  const std::vector<fs::path> images = find_source(*layout, layout->has("val") ? "val" : "train").images;
  if (options.root.empty() && !images.empty() && !images.front().native().starts_with(tidy(unpacked.data).native())) {
    diagnostics.warnings.push_back(
        {options.data, 0,
         fmt::format("the paths in this zip lead out of it, to images such as {}. To use its own, make them relative.",
                     images.front().string())});
  }
  return layout;
}

}  // namespace

std::unique_ptr<Layout> find_layout(const DatasetOptions& options, Catalogues& catalogues, Diagnostics& diagnostics) {
  const fs::path data = options.data;
  if (!is_present(data)) refuse_absent(data);
  if (!options.root.empty() && !is_folder(options.root))
    fail(ErrorKind::data, "{}: there is no such folder for --data-root.", options.root);
  if (is_folder(data)) {
    const fs::path yaml = only_file_in(data, kYaml, "data.yaml");
    return yaml.empty() ? layout_of_folder(options, catalogues, diagnostics)
                        : layout_of_yaml(yaml, options, catalogues, diagnostics);
  }
  if (has_extension(data, kZip)) return layout_of_zip(options, catalogues, diagnostics);
  if (has_extension(data, kOtherArchives))
    fail(ErrorKind::data, "{}: of archives, only a .zip is read. Unpack this, and give the folder to --data.",
         options.data);
  if (is_catalogue_name(data))
    return std::make_unique<CatalogueLayout>(with_neighbours(data, options.task.kind), options, catalogues,
                                             diagnostics);
  if (has_extension(data, kDarknet)) return std::make_unique<DarknetData>(data, options.root, diagnostics);
  return layout_of_yaml(data, options, catalogues, diagnostics);
}

}  // namespace yolamp::data
