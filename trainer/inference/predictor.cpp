#include "trainer/inference/predictor.h"

#include "common/finite.h"
#include "common/log.h"

namespace yolamp::inference {
namespace {

tasks::NmsOptions top_k_options(const PredictorOptions& options) {
  tasks::NmsOptions nms = options.nms;
  if (options.single_class) nms.multi_label = false;
  if (options.class_ids.empty()) return nms;
  // A class that is left out must not use up an image's detections.
  nms.wanted.clear();
  for (const int id : options.class_ids) nms.wanted.push_back(id >= 0);
  return nms;
}

// An image's extras and prototypes take megabytes, so they are passed on whenever this much has been downloaded.
constexpr size_t kMostWaitingBytes = size_t{24} << 20;

std::vector<float> download_image(Backend& backend, const Tensor& tensor, int image) {
  require(tensor.is_packed(), "a schedule's outputs are packed");
  std::vector<float> values(tensor.shape.elements() / tensor.shape.n);
  const size_t bytes = values.size() * size_of(tensor.dtype);
  const std::byte* source = static_cast<const std::byte*>(tensor.data) + image * bytes;
  if (tensor.dtype == DType::f32) {
    backend.download(values.data(), source, bytes);
  } else {
    std::vector<std::byte> narrow(bytes);
    backend.download(narrow.data(), source, bytes);
    to_floats(tensor.dtype, narrow.data(), values);
  }
  return values;
}

}  // namespace

Predictor::Predictor(Backend& backend, models::Runner& runner, models::Parameters& parameters,
                     const PredictorOptions& options)
    : backend_(backend),
      runner_(runner),
      parameters_(parameters),
      task_(tasks::task_for(graph())),
      options_(options),
      top_k_(backend, top_k_options(options)) {
  require(options.class_ids.empty() || !options.single_class, "classes are either merged or renumbered");
}

std::vector<std::vector<Detection>> Predictor::predict(const models::Input& input,
                                                       std::span<const PlacedImage> images) {
  std::vector<std::vector<Detection>> detections;
  require_finite([&] {
    detections.clear();
    start(input);
    return fetch([&](std::vector<tasks::ImageOutputs> fetched) {
      for (tasks::ImageOutputs& outputs : fetched)
        detections.push_back(finish(std::move(outputs), images[detections.size()]));
    });
  });
  return detections;
}

void Predictor::start(const models::Input& input, const std::optional<models::LossBinding>& loss) {
  runner_.run(loss ? models::Mode::validation : models::Mode::inference, input, parameters_,
              loss.value_or(models::LossBinding{}));
}

tasks::ImageOutputs Predictor::download_extras(int image) const {
  const models::Head& head = graph().head;
  const std::span<const Tensor> tensors = runner_.outputs();
  tasks::ImageOutputs outputs{.extra_width = head.extra_width, .mask_stride = head.task.mask_stride};
  if (head.extra_width > 0) outputs.extras = download_image(backend_, tensors[1], image);
  if (head.prototypes >= 0) {
    outputs.prototype_shape = tensors.back().shape;
    outputs.prototypes = download_image(backend_, tensors.back(), image);
  }
  return outputs;
}

bool Predictor::fetch(const std::function<void(std::vector<tasks::ImageOutputs>)>& take) {
  int image = 0;
  bool extras_are_finite = true;
  const bool rows_are_finite = top_k_.fetch(runner_.predictions_on_device(), [&](TopK::Lists lists) {
    std::vector<tasks::ImageOutputs> fetched;
    for (std::vector<kernels::BoxCandidate>& candidates : lists) {
      tasks::ImageOutputs& outputs = fetched.emplace_back(download_extras(image++));
      if (all_finite(outputs.extras) && all_finite(outputs.prototypes)) {
        outputs.candidates = std::move(candidates);
      } else {
        extras_are_finite = false;
      }
      const size_t bytes = (outputs.extras.size() + outputs.prototypes.size()) * sizeof(float);
      if (fetched.size() * bytes >= kMostWaitingBytes) take(std::exchange(fetched, {}));
    }
    if (!fetched.empty()) take(std::move(fetched));
  });
  return rows_are_finite && extras_are_finite;
}

std::vector<Detection> Predictor::finish(tasks::ImageOutputs outputs, const PlacedImage& image) const {
  if (options_.single_class) {
    for (kernels::BoxCandidate& candidate : outputs.candidates) candidate.class_id = 0;
  }
  std::vector<Detection> detections = task_.post_process(std::move(outputs), graph().head.classes, options_.nms, image);
  if (!options_.class_ids.empty()) {
    for (Detection& detection : detections) detection.class_id = options_.class_ids[detection.class_id];
  }
  return detections;
}

std::vector<Detection> Predictor::merge(std::vector<tasks::WindowDetections> windows) const {
  if (windows.size() == 1 && !options_.merged) return std::move(windows.front().detections);
  require(task_.merge != nullptr, "only a task that can join tiles is given any");
  return task_.merge(windows, options_.merged.value_or(options_.nms));
}

bool Predictor::run_with_retry(const std::function<bool()>& attempt, const Fp32Retry& retry) {
  if (attempt()) return true;
  if (precision() == DType::f32 || !retry.allowed) return false;
  retry.announce(precision());
  parameters_.refresh(DType::f32);
  return attempt();
}

void Predictor::require_finite(const std::function<bool()>& attempt) {
  const auto warn = [](DType failed) {
    log::warn("The predictions are not finite in {}, so they are made again in fp32.", name_of(failed));
  };
  if (!run_with_retry(attempt, {.announce = warn}))
    fail(ErrorKind::data, "{}: these weights give NaN or infinity in fp32.", graph().name);
}

}  // namespace yolamp::inference
