#pragma once

#include "data/batch.h"
#include "models/plan/runner.h"

namespace yolamp {

class Team;

constexpr float kMinLossScale = 1;
constexpr float kMaxLossScale = 0x1p24F;
constexpr float kDefaultLossScale = 0x1p16F;

inline Input input_of(const Batch& batch) {
  return {batch.shape, batch.pixels, batch.targets, batch.target_offsets, batch.total_images, batch.recipes};
}

// All that a Learner holds, on the host and in PyTorch's layouts, so that it suits any backend and precision.
struct LearnerState {
  NamedTensors model;    // with the committed running statistics
  NamedTensors average;  // the EMA
  // Each of these may be empty: there are no staged changes, or all are zero.
  NamedTensors staged_statistics, gradients, first_moments, second_moments;
  bool gradients_overflowed = false;  // they are left out, and the update that they wait for will be skipped
  UpdateState update;
  LossRecord losses{};

  static LearnerState starting_from(const NamedTensors& tensors) { return {tensors, tensors}; }
  // Dynamic from `scale` in fp16; the other precisions have fp32's range, and a fixed scale of 1.
  // Pending gradients are brought to the new scale.
  void set_loss_scale(DType precision, float scale);
  // Whether every tensor is, as a checkpoint's must be.
  bool is_finite(ThreadPool& threads) const;
};

struct LearnerOptions {
  LossSettings loss;
  OptimizerKind optimizer = OptimizerKind::sgd;
  RunnerOptions runner;
  DType precision = DType::f32;
  int images_at_once = 0;      // a larger batch is run in parts; 0 for no limit
  const Team* team = nullptr;  // with it, an input is this rank's share of a batch
};

// A model being trained on a backend: its weights, their average and the optimizer. Only the getters wait for it.
class Learner {
 public:
  // `layout` must outlive this.
  Learner(Backend& backend, const ParameterLayout& layout, const LearnerState& state, const LearnerOptions& options);

  // Adds a batch's gradients, records its loss, and stages its running statistics.
  void accumulate(const Input& input, const Runner::Observer& observer = {});
  // Applies them all, or none if anything overflowed.
  void update(const UpdateSettings& settings);
  void drop_gradients() { gradients_.clear(); }
  void set_loss(const LossSettings& settings) { options_.loss = settings; }
  void reset_losses() { losses_.clear(); }

  LossRecord losses() const { return losses_.get(); }
  UpdateState status() const { return status_.get(); }
  LearnerState state() const;
  // The same, reusing the memory of `staging` and of `state`, which is empty or of the same layout.
  void read_state(LearnerState& state, std::vector<float>& staging, ThreadPool& threads) const;
  // Whether the last batch of the recorded shape, and the last update, were each one launch.
  bool is_replaying() const { return runner_.last_was_replayed() && update_replayer_.last_was_replayed(); }

  // For validation, which shares the arena.
  Parameters& average() { return average_; }
  Runner& runner() { return runner_; }

  // The memory that a learner takes beside its runner's arena.
  static size_t fixed_bytes(const ParameterLayout& layout, const LearnerOptions& options);

 private:
  Backend& backend_;
  const ParameterLayout& layout_;
  LearnerOptions options_;
  Parameters model_;  // its statistics are the staged ones
  Parameters average_;
  Buffer<float> committed_statistics_, gradients_, first_moments_, second_moments_;
  Buffer<UpdateSettings> settings_;
  Buffer<UpdateState> status_;
  Buffer<LossRecord> losses_;
  Runner runner_;
  Replayer update_replayer_;
};

}  // namespace yolamp
