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

Hyperparameters asked_hyperparameters(const TrainOptions& options, const Hyperparameters& defaults) {
  return read_hyperparameters(defaults, options.hyp.empty() ? ConfigText{} : find_config("hyps", options.hyp),
                              options.hyp_overrides);
}

void log_what_has_no_effect(const TrainOptions& options, const Hyperparameters& hyp) {
  if (hyp.copy_paste > 0) log::warn("copy_paste is ignored: it needs segmentation masks.");
  if (hyp.cutmix > 0 || hyp.bgr > 0) log::warn("cutmix and bgr are ignored: yolamp lacks these two augmentations.");
  if (options.rect && hyp.mosaic > 0 && !options.image_weights) log::info("--rect turns off mosaic and shuffling.");
  if (options.sync_bn) log::info("--sync-bn has no effect on one device.");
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

Model Setup::resumed_model(const RunState& state, const RunFolder& run) {
  const std::string source = run.checkpoint().string();
  Model trained = trained_model(state.weights(), source);
  hyp = read_hyperparameters(default_hyperparameters(trained.graph.head.kind), {source, state.identity.hyp});
  if (!options.optimizer) options.optimizer = state.identity.automatic_optimizer;
  return trained;
}

Model Setup::new_model() {
  const ModelSource source = read_model_source(options.weights, options.cfg);
  if (source.head == HeadKind::anchor_based) {
    complete_yolov5_options(values);
    options.hyp = values.text("hyp");
    options.optimizer = options.optimizer.value_or(OptimizerKind::sgd);
  }
  hyp = asked_hyperparameters(options, default_hyperparameters(source.head));
  log_what_has_no_effect(options, hyp);
  DatasetOptions names_only = options.dataset;
  names_only.train = names_only.val = false;
  Model started = starting_model(
      source, {load_dataset(names_only).names, static_cast<int>(std::lround(hyp.anchors)), options.seed});
  if (options.weights.empty() && options.dataset.data != kShapesDataset) {
    log::warn(
        "No --weights, so this trains from scratch, which takes far more data and epochs. Nothing is downloaded: "
        "COCO weights such as {} are among the releases of github.com/ultralytics/{}.",
        hyp.anchor_free ? "yolo11n.pt" : "yolov5n.pt", hyp.anchor_free ? "assets" : "yolov5");
  }
  return started;
}

// The choice changes only the defaults, so a rate that the user gave wins.
void Setup::settle_optimizer() {
  Hyperparameters defaults = default_hyperparameters(model.graph.head.kind);
  defaults.nbs = hyp.nbs;
  learner.optimizer = choose_optimizer(dataset, batch_size, options.epochs, defaults);
  options.optimizer = learner.optimizer;
  hyp = asked_hyperparameters(options, defaults);
  const bool sgd = learner.optimizer == OptimizerKind::sgd;
  log::info("--optimizer auto takes {} for a {} run, with lr0 {} and momentum {}.", sgd ? "SGD" : "AdamW",
            sgd ? "long" : "short", hyp.lr0, hyp.momentum);
}

Setup::Setup(OptionValues given, TrainOptions train_options, std::optional<RunFolder> resumed, RunState state)
    : values(std::move(given)),
      options(std::move(train_options)),
      backend(open_trusted_backend(options.device, options.amp.self_check)),
      model(resumed ? resumed_model(state, *resumed) : new_model()),
      image_size(resumed ? state.identity.image_size : fit_image_size(model.graph, options.image_size)),
      layout(model.graph, backend->image_channels(), frozen_layers(options, model.graph)),
      learner{.loss = loss_settings(hyp, model.graph.head, image_size),
              .optimizer = options.optimizer.value_or(OptimizerKind::adamw),  // until the data tells, the larger
              .runner = {.allow_tf32 = options.allow_tf32}},
      budget(*backend, layout, learner, largest_side(options, model.graph, image_size)),
      batch_size(resumed ? state.identity.batch_size : fitting_batch_size(options, budget, *backend)),
      dataset(load_dataset(options.dataset)),
      start(std::move(state)),
      folder(resumed.value_or(RunFolder({}))) {
  if (options.amp.self_check) check_family_trust(*backend, model.graph);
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
    if (!options.optimizer) settle_optimizer();
    if (options.autoanchor && !hyp.anchor_free)
      fit_anchors(model, dataset.train, {image_size, learner.loss.anchor_ratio, options.seed});
    start.identity = {"",
                      to_yaml(hyp),
                      model.weights.architecture,
                      dataset.names,
                      image_size,
                      batch_size,
                      fingerprint(dataset),
                      hyp.anchor_free,
                      learner.optimizer};
    start.learner = LearnerState::starting_from(model.weights.tensors);
    folder = RunFolder::create(options.project / options.name, options.exist_ok);
  }
  start.identity.options = portable_yaml(values);
  log::copy_to(folder.path() / "train.log");
  write_atomically(folder.path() / "opt.yaml", start.identity.options);
  write_atomically(folder.path() / "hyp.yaml", start.identity.hyp);
}

}  // namespace yolamp
