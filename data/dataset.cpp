#include "data/dataset.h"

#include "common/log.h"
#include "common/text.h"
#include "data/readers/coco_reader.h"
#include "data/readers/data_yaml.h"
#include "data/readers/yolo_reader.h"
#include "data/shapes.h"

namespace yolamp {
namespace {

// Where a split is: in a COCO JSON, or else in the YOLO layout.
struct SplitSource {
  std::string_view name;
  Split Dataset::*split;
  std::optional<CocoSource> coco;
  std::vector<std::filesystem::path> images;
};

// Every path is found before the first slow scan, so that a wrong one is reported at once.
struct Sources {
  std::vector<SplitSource> splits;
  std::vector<std::string> names;  // if empty, they are the categories of `naming`
  std::string names_file;
  CocoSource naming;
};

std::vector<SplitSource> splits_asked_for(const DatasetOptions& options) {
  std::vector<SplitSource> splits;
  if (options.train) splits.push_back({"train", &Dataset::train});
  if (options.val) splits.push_back({"val", &Dataset::val});
  if (options.test) splits.push_back({"test", &Dataset::test});
  return splits;
}

std::string_view first_of(std::span<const SplitSource> splits) {
  return splits.empty() ? "train" : splits.front().name;
}

Sources sources_in(const DataYaml& yaml, const DatasetOptions& options) {
  Sources sources{.splits = splits_asked_for(options), .names_file = yaml.file().filename().string()};
  if (const auto coco = yaml.has_names() ? std::nullopt : yaml.coco(first_of(sources.splits))) {
    sources.naming = *coco;
  } else {
    sources.names = yaml.names();
  }
  for (SplitSource& source : sources.splits) {
    source.coco = yaml.coco(source.name);
    if (!source.coco) source.images = yaml.images(source.name);
  }
  return sources;
}

Sources sources_in(const CocoLayout& layout, const DatasetOptions& options) {
  Sources sources{.splits = splits_asked_for(options)};
  const std::string_view first = first_of(sources.splits);
  sources.naming = {layout.file(first, true)};
  for (SplitSource& source : sources.splits) {
    source.coco = coco_source(layout.file(source.name, source.name == first), options.root);
  }
  return sources;
}

Sources find_sources(const DatasetOptions& options) {
  // A folder's YAML has the last word on its layout.
  const std::optional<CocoLayout> layout =
      yaml_files_in(options.data).empty() ? CocoLayout::find(options.data) : std::nullopt;
  return layout ? sources_in(*layout, options) : sources_in(DataYaml(options.data, options.root), options);
}

Dataset read_dataset(const DatasetOptions& options) {
  const Sources sources = find_sources(options);
  Dataset dataset;
  CocoReader coco(sources.names, sources.names_file, options.single_class);
  if (sources.splits.empty() && sources.names.empty()) coco.read_names(sources.naming);
  std::optional<YoloReader> yolo;  // made once the classes are known
  for (const SplitSource& source : sources.splits) {
    const SplitSource& first = sources.splits.front();
    if (source.coco) {
      dataset.*source.split = coco.read(source.name, *source.coco);
      if (&source == &first) dataset.category_ids = coco.category_ids();
    } else if (&source != &first && source.images == first.images) {
      dataset.*source.split = dataset.*first.split;
    } else {
      if (!yolo)
        yolo.emplace(LabelRules{static_cast<int>(coco.names().size()), options.single_class, sources.names_file});
      dataset.*source.split = yolo->read(source.name, source.images);
    }
  }
  if (yolo) yolo->finish();
  coco.finish();
  dataset.names = coco.names();
  return dataset;
}

void merge_classes(Dataset& dataset) {
  if (dataset.names.size() != 1) {
    dataset.names = {"item"};
    dataset.category_ids.clear();
  }
  for (Split* split : {&dataset.train, &dataset.val, &dataset.test}) {
    for (LabelledImage& image : *split) {
      for (Annotation& annotation : image.annotations) annotation.class_id = 0;
    }
  }
}

void warn_of_unused_classes(const Dataset& dataset) {
  constexpr size_t kMostNamed = 10;
  std::vector<bool> used(dataset.names.size());
  for (const LabelledImage& image : dataset.train) {
    for (const Annotation& annotation : image.annotations) {
      if (!annotation.crowd) used[annotation.class_id] = true;
    }
  }
  std::vector<std::string> unused;
  for (size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) unused.push_back(dataset.names[id]);
  }
  if (unused.empty()) return;
  log::warn("train: classes with no boxes: {} of {} ({}{}).", unused.size(), used.size(),
            join(std::span(unused).first(std::min(unused.size(), kMostNamed))),
            unused.size() > kMostNamed ? ", ..." : "");
}

}  // namespace

Dataset load_dataset(const DatasetOptions& options) {
  Dataset dataset = options.data == kShapesDataset ? shapes_dataset(options) : read_dataset(options);
  if (options.single_class) merge_classes(dataset);
  if (options.train) warn_of_unused_classes(dataset);
  return dataset;
}

}  // namespace yolamp
