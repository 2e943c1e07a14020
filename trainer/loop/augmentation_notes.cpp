#include "trainer/loop/augmentation_notes.h"

#include "common/log.h"
#include "common/text.h"
#include "data/sampling/canvas.h"

namespace yolamp::loop {
namespace {

// The names of the hyperparameters that differ between the two.
std::vector<std::string> skipped_keys(const data::Augmentation& asked, const data::Augmentation& suited) {
  using data::Augmentation;
  std::vector<std::string> skipped;
  for (const auto& [name, field] : {std::pair{"hsv_h", &Augmentation::hsv_h},
                                    {"hsv_s", &Augmentation::hsv_s},
                                    {"hsv_v", &Augmentation::hsv_v},
                                    {"bgr", &Augmentation::bgr},
                                    {"fliplr", &Augmentation::fliplr},
                                    {"flipud", &Augmentation::flipud},
                                    {"copy_paste", &Augmentation::copy_paste}}) {
    if (suited.*field != asked.*field) skipped.emplace_back(name);
  }
  return skipped;
}

void note_skipped_flips(const data::Augmentation& asked, const data::Augmentation& suited) {
  const std::vector<std::string> skipped = skipped_keys(asked, suited);
  if (skipped.empty()) return;
  log::warn(
      "Flips ({}) are turned off, since the data set has no flip_idx. To use them, add flip_idx to the data YAML: for "
      "each keypoint, the index of its mirror image, or its own index if it has none.",
      join(skipped));
}

void note_skipped_colours(const data::Augmentation& asked, const InputSpec& input) {
  const std::vector<std::string> skipped = skipped_keys(asked, data::suited_to(input, asked));
  if (skipped.empty()) return;
  log::info("Colour augmentation ({}) is skipped, since {}.", join(skipped),
            input.channels == 3
                ? "each channel has its own pixel range"
                : fmt::format("the images have {} channel{}", input.channels, input.channels == 1 ? "" : "s"));
}

void note_missing_polygons(const data::Split& split, bool pastes) {
  int64_t objects = 0;
  int64_t outlined = 0;
  for (const data::LabelledImage& image : split) {
    objects += image.boxes();
    for (size_t i = 0; i < image.geometry.size(); ++i) outlined += data::outline_of(image, i) != nullptr ? 1 : 0;
  }
  if (outlined > 0) {
    log::info("{} of the {} training objects have polygons, which keep their boxes tight.", with_commas(outlined),
              with_commas(objects));
  } else if (pastes) {
    log::warn(
        "copy_paste has no effect: it cuts objects out along their polygons, and the training labels have only boxes. "
        "Label with polygons, or use cutmix or mixup.");
  }
}

}  // namespace

void note_skipped_augmentation(const Setup& setup) {
  const TaskSpec& task = setup.model.graph.head.task;
  const data::Augmentation hyp = data::suited_to(task, setup.dataset.keypoints, setup.hyp);
  note_skipped_flips(setup.hyp, hyp);
  note_skipped_colours(hyp, setup.input);
  if (task.kind == TaskKind::detect || task.kind == TaskKind::pose)
    note_missing_polygons(setup.dataset.train, hyp.copy_paste > 0);
  const bool rect = setup.options.rect && !setup.options.image_weights && !setup.input.is_tiled();
  if (rect && data::borrows_images(hyp)) log::warn("--rect turns off cutmix, and copy_paste in the mixup mode.");
  if (hyp.copy_paste > 0 && hyp.pastes_as_yolov5 && hyp.copy_paste_mode == data::CopyPasteMode::flip &&
      (rect || hyp.mosaic == 0))
    log::warn("copy_paste has no effect: YOLOv5 pastes only in mosaics, and this run has none.");
}

}  // namespace yolamp::loop
