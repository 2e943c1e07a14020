#include "data/sampling/sample.h"

#include <algorithm>
#include <cmath>

#include "common/random.h"
#include "data/sampling/canvas.h"
#include "data/sampling/copy_paste.h"
#include "data/sampling/cutmix.h"
#include "data/sampling/warp.h"

namespace yolamp::data {
namespace {

// The 32nd smallest of 63 uniform numbers has the distribution Beta(32, 32).
float draw_mixup_share(Random& random) {
  std::array<double, 63> numbers{};
  for (double& number : numbers) number = random.uniform();
  std::ranges::nth_element(numbers, numbers.begin() + 31);
  return static_cast<float>(numbers[31]);
}

float draw_gain(Random& random, double limit) {
  return static_cast<float>(std::max(0.0, 1 + random.uniform(-limit, limit)));
}

kernels::RenderSpec blank_spec(const InputSpec& output) {
  return {.width = output.width, .height = output.height, .channels = output.channels};
}

// A warped canvas, with whatever is pasted on it.
struct Layer {
  kernels::Scene scene;
  std::vector<PlacedObject> objects;  // in the frame, the pasted ones included
  kernels::Scene pasted_scene;
  std::vector<kernels::MaskWord> pasted_mask;  // empty if nothing is pasted
};

class TrainingSampler {
 public:
  TrainingSampler(const Split& split, const LoaderOptions& options, const EpochPlan& plan, const BatchPlan& batch,
                  int position)
      : split_(split),
        options_(options),
        limits_(suited_to(options.task, options.keypoints, suited_to(options.input, options.augmentation))),
        plan_(plan),
        batch_(batch),
        position_(position),
        random_(stream("sample", options.seed)),
        mixing_(stream("mixing", options.seed)),
        view_{batch.frame, size_of(batch.output), random_.chance(limits_.fliplr), random_.chance(limits_.flipud)} {}

  Sample operator()(const Window& window) {
    Sample sample{.spec = blank_spec(batch_.output), .placement = {.image = window.image}};
    kernels::RenderSpec& spec = sample.spec;
    const bool is_mosaic = draw_is_mosaic(random_);
    add(kernels::kOwnLayer, draw_layer(window, is_mosaic, random_), sample);
    if (is_mosaic && random_.chance(limits_.mixup)) {
      add(kernels::kMixupLayer, draw_layer(partner(), true, random_), sample);
      spec.scene_count = 2;
      spec.first_share = draw_mixup_share(random_);
    }
    if (plan_.mosaic && mixing_.chance(limits_.cutmix)) add_cutmix(sample);
    spec.gains = {draw_gain(random_, limits_.hsv_h), draw_gain(random_, limits_.hsv_s),
                  draw_gain(random_, limits_.hsv_v)};
    spec.bgr = mixing_.chance(limits_.bgr);
    sample.targets = make_targets(objects_, view_, options_.task, options_.keypoints);
    return sample;
  }

 private:
  Random stream(std::string_view name, uint64_t seed) const {
    return {hash_name(name), seed, static_cast<uint64_t>(plan_.epoch), static_cast<uint64_t>(position_)};
  }

  // A sample that mixes more than two mosaics takes some partners twice.
  const Window& partner() {
    const auto& positions = plan_.partners[position_].positions;
    return plan_.order[positions[partners_taken_++ % positions.size()]];
  }

  kernels::Scene view(const Canvas& canvas, const Homography& to_frame) const {
    return canvas.view(view_.to_output() * to_frame, size_of(batch_.output));
  }

  bool draw_is_mosaic(Random& random) const { return plan_.mosaic && random.chance(limits_.mosaic); }

  Canvas draw_canvas(const Window& window, bool is_mosaic, Random& random) {
    const Size frame = batch_.frame;
    if (!is_mosaic) return Canvas::letterbox(split_, options_.task.kind, window, frame);
    std::array windows{window, partner(), partner(), partner()};
    random.shuffle(windows);
    const int x = frame.width / 2 + random.below(frame.width);
    const int y = frame.height / 2 + random.below(frame.height);
    return Canvas::mosaic(split_, options_.task.kind, windows, frame, x, y);
  }

  Layer draw_layer(const Window& window, bool is_mosaic, Random& random) {
    const Canvas canvas = draw_canvas(window, is_mosaic, random);
    const Warp warp = draw_warp(limits_, canvas.size(), batch_.frame, random);
    Layer layer{view(canvas, warp.map), warp.apply(canvas.objects())};
    if (!plan_.pastes) return layer;
    if (limits_.copy_paste_mode == CopyPasteMode::flip) {
      if (is_mosaic || !limits_.pastes_as_yolov5) paste_mirrored(canvas, warp, layer);
    } else if (plan_.mosaic && !layer.objects.empty() && mixing_.chance(limits_.copy_paste)) {
      paste_from_partner(layer);
    }
    return layer;
  }

  // The objects are chosen on the canvas, before its warp.
  void paste_mirrored(const Canvas& canvas, const Warp& warp, Layer& layer) {
    const Homography mirror = Homography::translation(canvas.size().width, 0) * Homography::scaling(-1, 1);
    std::vector<PlacedObject> offered;
    for (const PlacedObject& object : canvas.objects()) {
      if (auto mirrored = object.warped(mirror, box_around(canvas.size()))) offered.push_back(std::move(*mirrored));
    }
    const auto choose = limits_.pastes_as_yolov5 ? choose_at_random : choose_least_covering;
    const std::vector<PlacedObject> chosen = choose(offered, canvas.objects(), limits_.copy_paste, mixing_);
    paste(warp.apply(chosen), view(canvas, warp.map * mirror), layer);
  }

  void paste_from_partner(Layer& layer) {
    const bool is_mosaic = draw_is_mosaic(mixing_);
    const Canvas canvas = draw_canvas(partner(), is_mosaic, mixing_);
    const Warp warp = draw_warp(limits_, canvas.size(), batch_.frame, mixing_);
    paste(choose_least_covering(warp.apply(canvas.objects()), layer.objects, limits_.copy_paste, mixing_),
          view(canvas, warp.map), layer);
  }

  void paste(const std::vector<PlacedObject>& objects, const kernels::Scene& source, Layer& layer) const {
    if (objects.empty()) return;
    layer.pasted_scene = source;
    layer.pasted_mask = paste_mask(objects, view_.to_output(), size_of(batch_.output));
    for (const PlacedObject& object : objects) layer.objects.emplace_back(object).pasted = true;
  }

  // Leaves the sample as it is unless the rectangle brings an object.
  void add_cutmix(Sample& sample) {
    const std::optional<Box> rectangle = draw_free_rectangle(objects_, batch_.frame, mixing_);
    if (!rectangle) return;
    const bool is_mosaic = draw_is_mosaic(mixing_);
    Layer layer = draw_layer(partner(), is_mosaic, mixing_);
    layer.objects = objects_within(layer.objects, *rectangle);
    const std::optional<Box> shown = map_box(view_.to_output(), *rectangle);
    if (layer.objects.empty() || !shown) return;
    const auto pixel = [](float side) { return static_cast<int>(std::lround(side)); };
    sample.spec.cutmix = {pixel(shown->x1), pixel(shown->y1), pixel(shown->x2), pixel(shown->y2)};
    add(kernels::kCutmixLayer, std::move(layer), sample);
  }

  void add(int index, Layer layer, Sample& sample) {
    sample.spec.scenes[index] = layer.scene;
    for (PlacedObject& object : layer.objects) objects_.emplace_back(std::move(object)).layer = index;
    if (layer.pasted_mask.empty()) return;
    sample.spec.scenes[kernels::kRenderLayers + index] = layer.pasted_scene;
    sample.spec.paste_masks[index] = std::ssize(sample.masks);
    sample.masks.insert(sample.masks.end(), layer.pasted_mask.begin(), layer.pasted_mask.end());
  }

  const Split& split_;
  const LoaderOptions& options_;
  Augmentation limits_;
  const EpochPlan& plan_;
  const BatchPlan& batch_;
  int position_;
  size_t partners_taken_ = 0;
  Random random_;
  Random mixing_;  // for copy-paste, cutmix and bgr, so that they leave the other draws as they are
  FrameView view_;
  std::vector<PlacedObject> objects_;  // of the layers so far, in the frame
};

Sample validation_sample(const Split& split, const LoaderOptions& options, const Window& window,
                         const BatchPlan& batch) {
  const Canvas canvas = Canvas::letterbox(split, options.task.kind, window, batch.frame);
  const Size output = size_of(batch.output);
  const double zoom_x = static_cast<double>(output.width) / batch.frame.width;
  const double zoom_y = static_cast<double>(output.height) / batch.frame.height;
  Sample sample{.spec = blank_spec(batch.output),
                .placement = canvas.placement().zoomed(static_cast<float>(zoom_x), static_cast<float>(zoom_y))};
  sample.spec.scenes[0] = canvas.view(Homography::scaling(zoom_x, zoom_y), output);
  sample.targets = make_targets(canvas.objects(), {batch.frame, output}, options.task, options.keypoints);
  return sample;
}

}  // namespace

Sample draw_sample(const Split& split, const LoaderOptions& options, const EpochPlan& plan, const BatchPlan& batch,
                   int slot) {
  const int position = batch.first + slot;
  const Window& window = plan.order[position];
  if (!options.training) return validation_sample(split, options, window, batch);
  return TrainingSampler(split, options, plan, batch, position)(window);
}

}  // namespace yolamp::data
