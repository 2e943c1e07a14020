#include "trainer/loop.h"

#include "common/log.h"
#include "common/progress.h"
#include "common/stop.h"
#include "trainer/amp/guard.h"
#include "trainer/amp/self_check.h"
#include "trainer/cache_budget.h"
#include "trainer/device_cache.h"
#include "trainer/distributed/agreement.h"
#include "trainer/distributed/replicas.h"
#include "trainer/recipe.h"
#include "trainer/run/checkpoint.h"
#include "trainer/run/journal.h"
#include "trainer/run/pacer.h"

namespace yolamp {
namespace {

LoaderOptions loader_options(const Setup& setup, bool training, std::span<const uint8_t* const> device_images = {}) {
  const TrainOptions& options = setup.options;
  const bool reread = training ? device_images.empty() : options.validate_each_epoch;
  const ImageCache cache = reread ? options.cache : ImageCache::none;
  return {.image_size = setup.image_size,
          .stride = setup.model.graph.max_stride(),
          .batch_size = setup.batch_size,
          .workers = options.workers,
          .cache = cache,
          .batches_per_frame = training ? 1 : 2,  // the shapes of the peers, whose validation batches are doubled
          .cache_memory = cache == ImageCache::none ? 0 : cache_budget(setup),
          .rank = setup.ranks.rank(),
          .ranks = setup.ranks.size(),
          .training = training,
          .seed = options.seed,
          .augmentation = setup.hyp,
          .rect = options.rect,
          .multi_scale = options.multi_scale,
          .device_images = device_images};
}

Batch first_batch(Loader& loader) {
  loader.start();
  return *loader.next();
}

class Trainer {
 public:
  explicit Trainer(Setup& setup)
      : setup_(setup),
        options_(setup.options),
        state_(std::move(setup.start)),
        device_cache_(setup),
        loader_(setup.dataset.train, loader_options(setup, true, device_cache_.addresses())),
        val_loader_(setup.dataset.val, loader_options(setup, false)),
        rates_{setup.hyp,       setup.learner.optimizer, options_.cosine,
               options_.epochs, loader_.batches(),       setup.batch_size},
        sample_(with_pixels(*setup.backend, first_batch(loader_))),
        subject_{*setup.backend,
                 setup.layout,
                 setup.budget,
                 state_.learner.model,
                 setup.learner,
                 input_of(sample_),
                 options_.device.deterministic,
                 setup.ranks},
        amp_{.requested = options_.amp.mode, .events = state_.events},
        journal_(setup.folder, options_, setup.dataset, amp_, setup.ranks.rank() == 0),
        pacer_(setup.ranks, options_.checkpoint_interval) {}

  std::optional<Error> run() {
    try {
      journal_.first_batch(sample_, state_);
      amp_ = self_check(subject_, options_.amp, state_.events);
      Guard guard(subject_, *setup_.team, options_.amp, amp_, starting_state(), state_.epochs_done());
      journal_.started(state_, loader_.batches());
      pacer_.saved(0);
      while (state_.epochs_done() < options_.epochs && !state_.out_of_patience && !stopping_) {
        if (const std::optional<Fault> fault = run_epoch(guard)) step_down(guard, *fault);
      }
      Journal::replicas(setup_.ranks.size(), realigned_epochs_);
      if (!stopping_) {
        journal_.finished(state_);
        return std::nullopt;
      }
      journal_.stopped(state_);
      return Error(
          ErrorKind::stopped,
          fmt::format("Stopped by {} before {}, and saved. Run the same command with --resume auto to go on, or "
                      "train --resume {}.",
                      stop::cause(), position_of(state_), setup_.folder.path().string()));
    } catch (const Error& error) {
      state_.events = amp_.events;
      journal_.failed(state_, error);
      throw;
    }
  }

 private:
  const LearnerState& starting_state() {
    if (options_.amp.mode != AmpMode::off || setup_.backend->is_gpu()) log::info("{}", to_text(amp_));
    state_.device = amp_.device;
    state_.self_check_seconds = amp_.seconds;
    require_acceptable(amp_);
    const Candidate& chosen = *amp_.find(amp_.selected);
    if (chosen.speedup > 0 && chosen.speedup < 1)
      log::warn("{} is slower than fp32 here; --amp auto would not take it.", name_of(chosen.precision));
    if (state_.precision != chosen.precision) state_.learner.set_loss_scale(chosen.precision, chosen.loss_scale);
    state_.precision = chosen.precision;
    return state_.learner;
  }

  void step_down(Guard& guard, const Fault& fault) {
    if (state_.epoch_start) {
      state_.learner = std::move(state_.epoch_start->learner);
      state_.last_update = state_.epoch_start->last_update;
      state_.batches_done = state_.epoch_start->batches_done;
      state_.epoch_start.reset();
    }
    guard.step_down(fault, state_.learner, state_.epochs_done());
    state_.events = amp_.events;
    journal_.stepped_down(state_);
  }

  // Moves `state_` on to where the learner is, if that is sound.
  std::optional<Fault> snapshot(Guard& guard, int batches_done) {
    LearnerState learner = guard.learner().state();
    if (batches_done == loader_.batches() && realign(setup_.ranks, learner)) {
      guard.restore(learner);
      ++realigned_epochs_;
    }
    if (least_of(setup_.ranks, static_cast<int>(is_finite(learner))) == 0)
      return Fault{"", "the weights or the optimizer's state have overflowed"};
    if (!state_.epoch_start) {
      state_.epoch_start = {std::move(state_.learner), state_.last_update, state_.batches_done,
                            guard.precision() != DType::f32 && !subject_.is_timed()};
    }
    state_.learner = std::move(learner);
    state_.last_update = last_update_;
    state_.batches_done = batches_done;
    state_.epoch_seconds += std::exchange(since_snapshot_, {}).seconds();
    state_.epoch_waiting_seconds += std::exchange(waited_since_snapshot_, 0);
    state_.precision = guard.precision();
    state_.events = amp_.events;
    return std::nullopt;
  }

  template <class Save>
  void timed(Save save) {
    const Stopwatch clock;
    save();
    pacer_.saved(clock.seconds());
  }

  // `state_` must be up to date.
  void attend_to(Pacer::Due due) {
    stopping_ = due == Pacer::Due::stop;
    if (due == Pacer::Due::checkpoint) timed([&] { journal_.checkpoint(state_); });
  }

  std::optional<Fault> run_epoch(Guard& guard) {
    const int epoch = state_.epochs_done();
    if (std::optional<Fault> fault = train_epoch(guard, epoch); fault || stopping_) return fault;
    if (std::optional<Fault> fault = validate_epoch(guard, epoch); fault || stopping_) return fault;
    timed([&] { journal_.epoch_done(state_, is_validated(epoch)); });
    return std::nullopt;
  }

  std::optional<Fault> train_epoch(Guard& guard, int index) {
    const int batches = loader_.batches();
    const Epoch epoch = begin_epoch(guard, index);
    Progress progress(fmt::format("epoch {}/{}", index, options_.epochs - 1), batches, epoch.first_batch);
    for (int done = epoch.first_batch + 1; done <= batches && !stopping_; ++done) {
      const int64_t batch = int64_t{index} * batches + done - 1;
      guard.learner().accumulate(input_of(next_batch()));
      const bool update = batch - last_update_ >= rates_.accumulation(batch);
      if (update) {
        guard.learner().update(rates_.settings(batch));
        last_update_ = batch;
      }
      if (done == batches && !setup_.hyp.anchor_free) guard.learner().drop_gradients();  // as YOLOv5 does

      const Pacer::Due due = pacer_.poll();
      const bool pause = done == batches || due != Pacer::Due::nothing;
      if (pause || (update && guard.is_due(done))) {
        if (std::optional<Fault> fault = guard.inspect(loader_, epoch, done)) return fault;
      }
      if (pause) {
        if (std::optional<Fault> fault = snapshot(guard, done)) return fault;
        attend_to(due);
      }
      if (progress.due()) progress.update(done, loss_note(guard.recent_losses()));
    }
    return std::nullopt;
  }

  const Batch& next_batch() {
    const Stopwatch clock;
    const Batch& batch = *loader_.next();
    waited_since_snapshot_ += clock.seconds();
    return batch;
  }

  // Or goes on with it.
  Epoch begin_epoch(Guard& guard, int index) {
    Epoch epoch{.index = index,
                .first_batch = state_.batches_done,
                .mosaic = !mosaic_is_closed(setup_.hyp, index, options_.epochs)};
    if (options_.image_weights)
      epoch.image_weights = image_weights(setup_.dataset.train, setup_.model.graph.head.classes, state_.latest);
    loader_.start(epoch);
    LossSettings loss = setup_.learner.loss;
    loss.one_to_many_share = one_to_many_share(index, options_.epochs);
    guard.start_epoch(loss, state_.batches_done);
    last_update_ = state_.last_update;
    since_snapshot_ = {};
    waited_since_snapshot_ = 0;
    return epoch;
  }

  std::string loss_note(const LossRecord& record) const {
    if (record.finite_batches == 0) return "";
    const Losses losses = mean_losses(record);
    return fmt::format("box {:.4f} {} {:.4f} cls {:.4f}", losses[0], state_.second_term(), losses[1], losses[2]);
  }

  bool is_validated(int epoch) const { return options_.validate_each_epoch || epoch + 1 == options_.epochs; }

  // If the averaged weights are sound, this closes the epoch in `state_`.
  std::optional<Fault> validate_epoch(Guard& guard, int epoch) {
    const Validation validation = is_validated(epoch) ? validate_average(guard, epoch) : Validation{};
    if (!validation.complete) return std::nullopt;
    if (std::optional<Fault> fault = guard.wrong_op()) return fault;
    if (!validation.finite) return Fault{"", "the averaged weights give NaN or infinity in validation"};

    const UpdateSettings last = rates_.settings(int64_t{epoch + 1} * loader_.batches() - 1);
    const double training = std::exchange(state_.epoch_seconds, 0);
    state_.history.push_back({mean_losses(state_.learner.losses), validation.losses, validation.metrics.all,
                              std::to_array(last.learning_rates), state_.learner.update.loss_scale,
                              training + since_snapshot_.seconds(),
                              static_cast<double>(setup_.dataset.train.size()) / training,
                              std::exchange(state_.epoch_waiting_seconds, 0) / training, unix_time()});
    state_.batches_done = 0;
    state_.epoch_start.reset();
    state_.events = amp_.events;
    if (is_validated(epoch)) rank(validation, epoch);
    return std::nullopt;
  }

  Validation validate_average(Guard& guard, int epoch) {
    const auto in = [&](DType precision) {
      Parameters& average = guard.learner().average();
      average.refresh(precision);
      // A card may fail only from some batch size up, so go no higher than was checked.
      const int limit = std::min(guard.images_checked(), static_cast<int>(setup_.dataset.val.size()));
      int images = std::max(1, setup_.budget.largest(Mode::validation, precision, limit));
      // A rank with a smaller share must not make the others split theirs.
      if (images >= share_of(setup_.batch_size, setup_.ranks.rank(), setup_.ranks.size()).count)
        images = setup_.batch_size;
      return validate(*setup_.backend, guard.learner().runner(), average, setup_.dataset.val, val_loader_,
                      {.nms = nms_options(setup_.model.graph.head.kind),
                       .loss = setup_.learner.loss,
                       .images_at_once = least_of(setup_.ranks, images),
                       .team = setup_.team.get(),
                       .give_up = [&] {
                         attend_to(pacer_.poll());
                         return stopping_;
                       }});
    };
    Validation validation = in(guard.precision());
    if (validation.finite || guard.precision() == DType::f32 || !amp_.find(DType::f32)->usable) return validation;
    // Running statistics lag behind the weights early on, so validation can overflow where training does not.
    guard.record({"validated_in_fp32", epoch, guard.precision(), DType::f32, "",
                  fmt::format("Epoch {}: validation was not finite in {}, so it is done again in fp32.", epoch,
                              name_of(guard.precision()))});
    return in(DType::f32);
  }

  void rank(const Validation& validation, int epoch) {
    const Metrics& metrics = validation.metrics;
    state_.latest = metrics;
    if (fitness(metrics.all, setup_.hyp.anchor_free) >= fitness(state_.best.all, setup_.hyp.anchor_free)) {
      state_.best = metrics;
      state_.findings = validation.findings;
      state_.best_epoch = epoch;
    }
    state_.out_of_patience = options_.patience > 0 && epoch - state_.best_epoch >= options_.patience;
  }

  Setup& setup_;
  const TrainOptions& options_;
  RunState state_;
  DeviceCache device_cache_;
  Loader loader_;
  Loader val_loader_;
  RateSchedule rates_;
  Batch sample_;
  CheckSubject subject_;
  AmpReport amp_;
  Journal journal_;
  Pacer pacer_;
  int64_t last_update_ = -1;  // ahead of `state_`, as the learner is
  Stopwatch since_snapshot_;
  double waited_since_snapshot_ = 0;  // for the loader
  bool stopping_ = false;
  int realigned_epochs_ = 0;
};

}  // namespace

std::optional<Error> run_training(Setup& setup) { return Trainer(setup).run(); }

}  // namespace yolamp
