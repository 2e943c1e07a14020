#include "data/dataset.h"

#include "common/log.h"
#include "common/text.h"
#include "data/readers/data_yaml.h"
#include "data/readers/yolo_reader.h"
#include "data/shapes.h"

namespace yolamp {
namespace {

Dataset read_yolo_dataset(const DatasetOptions& options) {
  const DataYaml yaml(options.data, options.root);
  Dataset dataset{.names = yaml.names()};
  // A wrong path is reported before any slow scan.
  using Paths = std::vector<std::filesystem::path>;
  const Paths train = options.train ? yaml.images("train") : Paths();
  const Paths val = options.val ? yaml.images("val") : Paths();
  const Paths test = options.test ? yaml.images("test") : Paths();

  YoloReader reader({.classes = static_cast<int>(dataset.names.size()),
                     .single_class = options.single_class,
                     .names_file = yaml.file().filename().string()});
  if (options.train) dataset.train = reader.read("train", train);
  if (options.val) dataset.val = val == train ? dataset.train : reader.read("val", val);
  if (options.test) dataset.test = reader.read("test", test);
  reader.finish();
  return dataset;
}

void merge_classes(Dataset& dataset) {
  if (dataset.names.size() != 1) dataset.names = {"item"};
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
    for (const Annotation& annotation : image.annotations) used[annotation.class_id] = true;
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
  Dataset dataset = options.data == kShapesDataset ? shapes_dataset(options) : read_yolo_dataset(options);
  if (options.single_class) merge_classes(dataset);
  if (options.train) warn_of_unused_classes(dataset);
  return dataset;
}

}  // namespace yolamp
