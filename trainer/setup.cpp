#include "trainer/setup.h"

#include "common/files.h"
#include "common/log.h"
#include "models/graph/architecture.h"
#include "models/initialize.h"
#include "trainer/amp/self_check.h"
#include "trainer/amp/trust.h"
#include "trainer/autoanchor.h"
#include "trainer/distributed/agreement.h"
#include "trainer/distributed/replicas.h"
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
int fitting_batch_size(const TrainOptions& options, const MemoryBudget& budget, const Backend& backend, Ranks& ranks) {
  const DType precision = likely_precision(backend, options.amp.mode);
  const int batch_size =
      options.batch_size > 0 ? options.batch_size : ranks.size() * least_of(ranks, budget.largest_batch(precision));
  budget.require_fit(Mode::training, precision, ceil_div(batch_size, ranks.size()), ranks.size());
  return batch_size;
}

std::unique_ptr<Team> form_team(Backend& backend, Ranks& ranks, const TrainOptions& options) {
  if (ranks.size() == 1 && options.sync_bn) log::info("--sync-bn has no effect on one device.");
  const std::vector<std::string> devices = ranks.gather(backend.description());
  const std::vector<int> on_gpu = gather_values(ranks, static_cast<int>(backend.is_gpu()));
  for (int rank = 1; rank < ranks.size(); ++rank) {
    log::info("Rank {}: {}.", rank, devices[rank]);
    if (on_gpu[rank] == on_gpu[0]) continue;
    fail(ErrorKind::device, "Rank 0 has {}, but rank {} has {}. All need a GPU, or else give --device cpu.", devices[0],
         rank, devices[rank]);
  }
  return std::make_unique<Team>(backend, ranks, options.sync_bn);
}

void require_same_data(Ranks& ranks, uint64_t mine, const std::string& data) {
  const std::vector<uint64_t> all = gather_values(ranks, mine);
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] != all[0])
      fail(ErrorKind::data, "{}: rank {} finds other images or labels there than rank 0 does.", data, rank);
  }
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

void Setup::begin_run(uint64_t data_fingerprint) {
  if (options.batch_size < 0) {
    batch_size = std::min(batch_size, static_cast<int>(dataset.train.size()));
    log::info("--batch-size -1 takes {}.", batch_size);
  }
  if (!options.optimizer) settle_optimizer();
  if (options.autoanchor && !hyp.anchor_free)
    fit_anchors(model, dataset.train, {image_size, learner.loss.anchor_ratio, options.seed});
  // Nodes of different kinds may round the draw and AutoAnchor differently.
  take_leads_tensors(ranks, model.weights.tensors);
  start.identity = {.hyp = to_yaml(hyp),
                    .architecture = model.weights.architecture,
                    .names = dataset.names,
                    .image_size = image_size,
                    .batch_size = batch_size,
                    .data_fingerprint = data_fingerprint,
                    .anchor_free = hyp.anchor_free,
                    .automatic_optimizer = learner.optimizer};
  start.learner = LearnerState::starting_from(model.weights.tensors);
}

void Setup::prepare_folder(bool resumed) {
  if (!resumed) folder = RunFolder::create(options.project / options.name, options.exist_ok);
  if (!lock) lock = std::make_unique<FolderLock>(folder.path());
  folder.sweep();
  if (!resumed) folder.retire_checkpoints();
  log::copy_to(folder.path() / "train.log");
  write_atomically(folder.path() / "opt.yaml", start.identity.options);
  write_atomically(folder.path() / "hyp.yaml", start.identity.hyp);
}

Setup::Setup(Ranks& job, OptionValues given, TrainOptions train_options, Origin origin)
    : ranks(job),
      lock(std::move(origin.lock)),
      values(std::move(given)),
      options(std::move(train_options)),
      backend(open_trusted_backend(options.device, options.amp.self_check)),
      team(form_team(*backend, ranks, options)),
      model(origin.resumed ? resumed_model(origin.state, *origin.resumed) : new_model()),
      image_size(origin.resumed ? origin.state.identity.image_size : fit_image_size(model.graph, options.image_size)),
      layout(model.graph, backend->image_channels(), frozen_layers(options, model.graph)),
      learner{.loss = loss_settings(hyp, model.graph.head, image_size),
              .optimizer = options.optimizer.value_or(OptimizerKind::adamw),  // until the data tells, the larger
              .runner = {.allow_tf32 = options.allow_tf32}},
      budget(*backend, layout, learner, largest_side(options, model.graph, image_size)),
      batch_size(origin.resumed ? origin.state.identity.batch_size
                                : fitting_batch_size(options, budget, *backend, ranks)),
      dataset(load_dataset(options.dataset)),
      start(std::move(origin.state)),
      folder(origin.resumed.value_or(RunFolder({}))) {
  if (options.amp.self_check) check_family_trust(*backend, model.graph);
  const uint64_t data_fingerprint = fingerprint(dataset);
  require_same_data(ranks, data_fingerprint, options.dataset.data);
  if (!origin.resumed) begin_run(data_fingerprint);
  if (data_fingerprint != start.identity.data_fingerprint) {
    fail(ErrorKind::data,
         "{} does not have the images and labels that {} was trained on.\nTo go on with other data, start a new run "
         "with --weights {}.",
         options.dataset.data, folder.path().string(), folder.weights("last").string());
  }
  if (batch_size < ranks.size())
    log::warn("--batch-size {} is the total, so some of the {} ranks are idle.", batch_size, ranks.size());
  start.identity.options = portable_yaml(values);
  if (ranks.rank() == 0) prepare_folder(origin.resumed.has_value());
}

}  // namespace yolamp
