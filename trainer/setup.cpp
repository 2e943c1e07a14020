#include "trainer/setup.h"

#include "common/files.h"
#include "common/log.h"
#include "models/graph/architecture.h"
#include "models/initialize.h"
#include "trainer/amp/self_check.h"
#include "trainer/amp/trust.h"
#include "trainer/autoanchor.h"
#include "trainer/recipe.h"
#include "trainer/run/resume.h"

namespace yolamp {
namespace {

Hyperparameters new_hyperparameters(const TrainOptions& options) {
  const Hyperparameters hyp = read_hyperparameters(find_config("hyps", options.hyp), options.hyp_overrides);
  if (hyp.copy_paste > 0) log::warn("copy_paste is ignored: it needs segmentation masks.");
  if (options.rect && hyp.mosaic > 0 && !options.image_weights) log::info("--rect turns off mosaic and shuffling.");
  if (options.sync_bn) log::info("--sync-bn has no effect on one device.");
  return hyp;
}

Model new_model(const TrainOptions& options, const Hyperparameters& hyp) {
  DatasetOptions names_only = options.dataset;
  names_only.train = names_only.val = false;
  Model model = starting_model({options.weights, options.cfg, load_dataset(names_only).names,
                                static_cast<int>(std::lround(hyp.anchors)), options.seed});
  if (options.weights.empty() && options.dataset.data != kShapesDataset) {
    log::warn(
        "No --weights, so this trains from scratch, which takes far more data and epochs. Nothing is downloaded: "
        "COCO weights such as yolov5n.pt are among the releases of github.com/ultralytics/yolov5.");
  }
  return model;
}

std::set<int> frozen_layers(const TrainOptions& options, const Graph& graph) {
  const std::set<int>& layers = options.frozen_layers;
  if (!layers.empty() && (*layers.rbegin() >= graph.layers() || std::ssize(layers) == graph.layers())) {
    fail(ErrorKind::usage, "--freeze: {} has {} layers (0-{}), and at least one must be left to train.", graph.name,
         graph.layers(), graph.layers() - 1);
  }
  if (!layers.empty()) log::info("Frozen: {} of {} layers.", layers.size(), graph.layers());
  return layers;
}

int largest_side(const TrainOptions& options, const Graph& graph, int image_size) {
  return options.multi_scale ? round_up(image_size * 3 / 2, graph.max_stride()) : image_size;
}

// With --amp, fp32 need not fit: should it be needed, it splits the batch.
int fitting_batch_size(const TrainOptions& options, const MemoryBudget& budget, const Backend& backend) {
  const DType precision = likely_precision(backend, options.amp.mode);
  const int batch_size = options.batch_size > 0 ? options.batch_size : budget.largest_batch(precision);
  budget.require_fit(Mode::training, precision, batch_size);
  return batch_size;
}

void fit_anchors(Model& model, const Split& split, const AutoAnchorOptions& options) {
  std::vector<AnchorSize> current = anchors_of(model.graph, model.weights.tensors);
  // Guesses are to be replaced however well they happen to fit.
  if (model.anchors_are_guessed) std::ranges::fill(current, AnchorSize{1e-3F, 1e-3F});
  if (const auto better = better_anchors(split, current, options))
    set_anchors(model.graph, in_level_order(model.graph, *better), model.weights.tensors);
}

// With absolute paths, so that the options hold from any working folder.
std::string portable_yaml(OptionValues values) {
  for (const std::string_view key : {"data", "data_root"}) {
    const std::string path = values.text(key);
    if (!path.empty() && path != kShapesDataset)
      values.set(key, {std::filesystem::absolute(path).lexically_normal().string()}, "");
  }
  return values.to_yaml();
}

}  // namespace

std::unique_ptr<Backend> open_trusted_backend(const DeviceOptions& options, bool self_check) {
  std::unique_ptr<Backend> backend = open_backend(options);
  log::info("Device: {}.", backend->description());
  if (backend->is_gpu() && self_check) {
    check_trust(*backend);
    log::info("  In strict fp32, its ops, its loss and a whole step agree with the CPU's.");
  }
  return backend;
}

Setup::Setup(const OptionValues& values, TrainOptions train_options, std::optional<RunFolder> resumed, RunState state)
    : options(std::move(train_options)),
      hyp(resumed ? read_hyperparameters({resumed->checkpoint().string(), state.identity.hyp})
                  : new_hyperparameters(options)),
      backend(open_trusted_backend(options.device, options.amp.self_check)),
      model(resumed ? trained_model(state.weights(), resumed->checkpoint().string()) : new_model(options, hyp)),
      image_size(resumed ? state.identity.image_size : fit_image_size(model.graph, options.image_size)),
      layout(model.graph, backend->image_channels(), frozen_layers(options, model.graph)),
      learner{.loss = loss_settings(hyp, model.graph.head, image_size),
              .optimizer = options.optimizer,
              .runner = {.allow_tf32 = options.allow_tf32}},
      budget(*backend, layout, learner, largest_side(options, model.graph, image_size)),
      batch_size(resumed ? state.identity.batch_size : fitting_batch_size(options, budget, *backend)),
      dataset(load_dataset(options.dataset)),
      start(std::move(state)),
      folder(resumed.value_or(RunFolder({}))) {
  if (resumed && fingerprint(dataset) != start.identity.data_fingerprint) {
    fail(ErrorKind::data,
         "{} does not have the images and labels that {} was trained on.\nTo go on with other data, start a new run "
         "with --weights {}.",
         options.dataset.data, folder.path().string(), folder.weights("last").string());
  }
  if (!resumed) {
    if (options.batch_size < 0) {
      batch_size = std::min(batch_size, static_cast<int>(dataset.train.size()));
      log::info("--batch-size -1 takes {}.", batch_size);
    }
    if (options.autoanchor) fit_anchors(model, dataset.train, {image_size, learner.loss.anchor_ratio, options.seed});
    start.identity = {"",         to_yaml(hyp), model.weights.architecture, dataset.names,
                      image_size, batch_size,   fingerprint(dataset)};
    start.learner = LearnerState::starting_from(model.weights.tensors);
    folder = RunFolder::create(options.project / options.name, options.exist_ok);
  }
  start.identity.options = portable_yaml(values);
  log::copy_to(folder.path() / "train.log");
  write_atomically(folder.path() / "opt.yaml", start.identity.options);
  write_atomically(folder.path() / "hyp.yaml", start.identity.hyp);
}

}  // namespace yolamp
