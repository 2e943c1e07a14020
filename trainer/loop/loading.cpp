#include "trainer/loop/loading.h"

#include <algorithm>
#include <cmath>

#include "data/class_counts.h"
#include "trainer/loop/host_memory.h"
#include "trainer/tasks/schedules.h"

namespace yolamp::loop {
namespace {

data::LoaderOptions loader_options(const Setup& setup, bool training, std::span<const uint8_t* const> device_images) {
  const options::TrainOptions& options = setup.options;
  const bool read_repeatedly = training ? device_images.empty() : options.validate_each_epoch;
  const data::ImageCache cache = read_repeatedly ? options.cache : data::ImageCache::none;
  return {.input = setup.input,
          .task = setup.model.graph.head.task,
          .keypoints = setup.dataset.keypoints,
          .stride = setup.model.graph.max_stride(),
          .batch_size = setup.batch_size,
          .workers = options.workers,
          .on_compute_threads = !setup.backend->traits().asynchronous,
          .cache = cache,
          .cache_memory = cache_budget(setup, cache),
          .rank = setup.ranks.rank(),
          .ranks = setup.ranks.size(),
          .training = training,
          .seed = options.seed,
          .augmentation = setup.hyp,
          .rect = options.rect,
          .multi_scale = options.multi_scale,
          .device_images = device_images};
}

// An image weighs more the rarer its classes are, and the worse they scored in `last`.
std::vector<double> image_weights(const data::Split& split, int classes, const evaluation::Metrics& last) {
  const std::vector<int64_t> counts = data::boxes_by_class(split, classes);
  std::vector<double> weights;
  for (const data::LabelledImage& image : split) {
    double& weight = weights.emplace_back();
    for (const Annotation& annotation : image.annotations) {
      if (annotation.crowd) continue;
      const int id = annotation.class_id;
      const evaluation::Scores& scores =
          id < std::ssize(last.classes) && last.classes[id].boxes > 0 ? last.classes[id] : last.all;
      weight += std::pow(1 - scores.map50_95, 2) / static_cast<double>(counts[id]);
    }
  }
  if (std::ranges::all_of(weights, [](double weight) { return weight == 0; })) std::ranges::fill(weights, 1);
  return weights;
}

}  // namespace

data::LoaderOptions training_loader_options(const Setup& setup, std::span<const uint8_t* const> device_images) {
  return loader_options(setup, true, device_images);
}

data::LoaderOptions validation_loader_options(const Setup& setup) { return loader_options(setup, false, {}); }

data::Epoch plan_epoch(const Setup& setup, int index, int epochs, int first_batch, const evaluation::Metrics& latest) {
  data::Epoch epoch{.index = index,
                    .first_batch = first_batch,
                    .mosaic = !tasks::mosaic_is_closed(setup.hyp, index, epochs, setup.options.fit_short_run)};
  if (setup.options.image_weights)
    epoch.image_weights = image_weights(setup.dataset.train, setup.model.graph.head.classes, latest);
  return epoch;
}

}  // namespace yolamp::loop
