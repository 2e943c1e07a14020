#include "trainer/learner.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "trainer/distributed/buckets.h"
#include "trainer/distributed/team.h"

namespace yolamp {
namespace {

using Array = ParameterLayout::Array;

Buffer<float> upload_trainable(Backend& backend, const ParameterLayout& layout, const NamedTensors& tensors) {
  if (tensors.empty()) return Buffer<float>::zeros(backend, layout.size(Array::trainable_values));
  return Buffer<float>::of(backend, layout.pack(tensors, Array::trainable_values));
}

NamedTensors download_trainable(const ParameterLayout& layout, const Buffer<float>& buffer) {
  const std::vector<float> values = buffer.download();
  NamedTensors tensors;
  if (std::ranges::any_of(values, [](float value) { return value != 0; }))
    layout.unpack(values, Array::trainable_values, tensors);
  return tensors;
}

}  // namespace

bool all_finite(const NamedTensors& tensors) {
  return std::ranges::all_of(tensors, [](const auto& named) {
    return std::ranges::all_of(named.second.values, [](float value) { return is_finite(value); });
  });
}

void LearnerState::set_loss_scale(DType precision, float scale) {
  const bool dynamic = precision == DType::f16;
  const float before = std::exchange(update.loss_scale, dynamic ? scale : 1);
  for (auto& [name, gradient] : gradients) {
    for (float& value : gradient.values) value *= update.loss_scale / before;
  }
  gradients_overflowed = false;
  update.min_loss_scale = dynamic ? kMinLossScale : 1;
  update.max_loss_scale = dynamic ? kMaxLossScale : 1;
  update.updates_at_this_scale = 0;
  update.skipped_in_a_row = 0;
}

Learner::Learner(Backend& backend, const ParameterLayout& layout, const LearnerState& state,
                 const LearnerOptions& options)
    : backend_(backend),
      layout_(layout),
      options_(options),
      model_(backend, layout, state.model, options.precision),
      average_(backend, layout, state.average, DType::f32),
      committed_statistics_(Buffer<float>::of(backend, layout.pack(state.model, Array::statistics))),
      gradients_(upload_trainable(backend, layout, state.gradients)),
      first_moments_(upload_trainable(backend, layout, state.first_moments)),
      second_moments_(options.optimizer == OptimizerKind::sgd
                          ? Buffer<float>()
                          : upload_trainable(backend, layout, state.second_moments)),
      settings_(backend, 1),
      status_(Buffer<UpdateState>::single(backend, state.update)),
      losses_(Buffer<LossRecord>::single(backend, state.losses)),
      runner_(backend, layout, options.runner) {
  if (state.gradients_overflowed) gradients_.upload(std::vector<float>(1, INFINITY));
  if (!state.staged_statistics.empty())
    model_.statistics.upload(layout.pack(state.staged_statistics, Array::statistics));
}

size_t Learner::fixed_bytes(const ParameterLayout& layout, const LearnerOptions& options) {
  const size_t per_value = 2 * sizeof(float) + (options.precision == DType::f32 ? 0 : 2 * sizeof(uint16_t));
  const size_t per_trainable = (options.optimizer == OptimizerKind::sgd ? 2 : 3) * sizeof(float);
  return layout.size(Array::values) * per_value + layout.size(Array::trainable_values) * per_trainable +
         layout.size(Array::statistics) * 3 * sizeof(float);
}

void Learner::accumulate(const Input& input, const Runner::Observer& observer) {
  const Team* team = options_.team;
  for (const Team::Part& part : parts_of(team, input, options_.images_at_once)) {
    const LossBinding loss{options_.loss,     losses_.data(),
                           gradients_.data(), &status_.data()->loss_scale,
                           part.peers,        team != nullptr && team->shares_statistics()};
    if (part.peers.communicator == nullptr) {
      runner_.run(Mode::training, part.input, model_, loss, observer);
      continue;
    }
    // Every rank holds the sum so far, which must count once. So any rank's state is the whole job's at any time.
    if (!team->leads()) gradients_.clear();
    GradientBuckets buckets(layout_, gradients_.data(), *part.peers.communicator);
    runner_.run(Mode::training, part.input, model_, loss,
                [&](const Step& step, const Binding&) { buckets.after(step); });
    buckets.finish();
  }
}

void Learner::update(const UpdateSettings& settings) {
  require(settings.kind == options_.optimizer, "an update is for the optimizer whose state is held");
  if (options_.team != nullptr) options_.team->follow_lead(model_.statistics);
  settings_.set(settings);
  const auto& ends = layout_.group_ends();
  const op::Update update{.group_ends = {ends[0], ends[1], ends[2]},
                          .values = model_.values.data(),
                          .gradients = gradients_.data(),
                          .first_moments = first_moments_.data(),
                          .second_moments = second_moments_.data(),
                          .average_values = average_.values.data(),
                          .working_copy = model_.working_copy.data(),
                          .working_dtype = options_.precision,
                          .statistics_count = layout_.size(Array::statistics),
                          .statistics = committed_statistics_.data(),
                          .staged_statistics = model_.statistics.data(),
                          .average_statistics = average_.statistics.data(),
                          .settings = settings_.data(),
                          .state = status_.data()};
  const auto enqueue = [&] {
    backend_.label("update");
    backend_.run(update);
    backend_.label("");
  };
  if (options_.runner.recorded_images.n > 0) {
    update_replayer_.run(backend_, {}, enqueue);  // these buffers never move, and the rates are in one of them
  } else {
    enqueue();
  }
}

LearnerState Learner::state() const {
  LearnerState state{.model = model_.download(),
                     .average = average_.download(),
                     .gradients = download_trainable(layout_, gradients_),
                     .first_moments = download_trainable(layout_, first_moments_),
                     .second_moments = download_trainable(layout_, second_moments_),
                     .update = status(),
                     .losses = losses()};
  state.gradients_overflowed = !all_finite(state.gradients);
  if (state.gradients_overflowed) state.gradients.clear();
  const std::vector<float> committed = committed_statistics_.download();
  const std::vector<float> staged = model_.statistics.download();
  layout_.unpack(committed, Array::statistics, state.model);
  // Staged statistics that overflowed would never be committed.
  if (staged != committed && std::ranges::all_of(staged, is_finite))
    layout_.unpack(staged, Array::statistics, state.staged_statistics);
  return state;
}

}  // namespace yolamp
