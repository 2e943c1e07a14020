#include <algorithm>
#include <climits>

#include "kernels/gpu/ops/anchor_level.cuh"
#include "kernels/gpu/ops/reduce.cuh"
#include "kernels/peers.h"

// A slot is one anchor of one cell. For each level:
//   claim_slots       goes over the targets, and notes in each slot which of them claim it;
//   objectness_term   goes over the cells, and writes the whole gradient: objectness, and zeros elsewhere;
//   match_terms       goes over the targets again, and fills in the box and class gradients of the claimed slots.
// The only atomics are integer maxima and counts, whose order does not matter, and nothing is stored per target.
namespace yolamp::kernels::gpu {
namespace {

// The threads that share the classes of one slot. They exchange nothing, so this need not be the size of a warp.
constexpr int kThreadsPerSlot = 32;

// Each field is a maximum that starts at 0.
struct Slot {
  int end;           // past the last target that claims it
  int first_to_max;  // INT_MAX - the first one
  int overlap_bits;  // the best CIoU; positive floats order as their bits do

  __device__ int first() const { return INT_MAX - first_to_max; }
};

template <class T>
struct LevelLoss {
  Level<T> level;
  op::Targets targets;
  LossSettings settings;
  const float* loss_scale;
  int images;  // of the whole batch
  Slot* slots;
  int* matches;
  const double* batch_matches;  // null without peers

  __device__ Slot& slot(unsigned pixel, int anchor) const {
    return slots[static_cast<int64_t>(pixel) * level.anchor_count + anchor];
  }
  __device__ CentreBox box(int target) const {
    return in_cells(targets.rows[target].box, level.extent.width, level.extent.height);
  }
  __device__ Claims claims(int target, int anchor) const {
    if (!anchor_fits(box(target), level.anchors[anchor], settings.anchor_ratio)) return {};
    return claimed_cells(box(target), level.extent.width, level.extent.height);
  }
  __device__ int times_claimed(int target, int anchor, const Position& cell) const {
    const Claims all = claims(target, anchor);
    int times = 0;
    for (int i = 0; i < all.count; ++i) times += all.x[i] == cell.x && all.y[i] == cell.y ? 1 : 0;
    return times;
  }
  __device__ Overlap overlap(int target, int anchor, const Position& cell) const {
    return match_overlap(level.box_logits(pixel_at(cell, level.extent), anchor), level.anchors[anchor], box(target),
                         cell.x, cell.y);
  }
  __device__ LevelWeights weights() const {
    const float count = batch_matches != nullptr ? static_cast<float>(*batch_matches) : static_cast<float>(*matches);
    const int64_t pixels = static_cast<int64_t>(images) * level.extent.height * level.extent.width;
    return level_weights(settings, level.balance, level.classes, count,
                         static_cast<float>(pixels) * static_cast<float>(level.anchor_count));
  }
  __device__ bool has_gradient() const { return level.grad_logits.data != nullptr; }
  __device__ float gradient_scale() const { return has_gradient() ? static_cast<float>(images) * *loss_scale : 0; }
  __device__ void set_gradient(unsigned pixel, int anchor, int logit, float value) const {
    if (has_gradient()) narrow(value, *level.grad_logits.at(pixel, level.channel(anchor, logit)));
  }
};

// Calls visit(target, anchor) for the pairs of the block's image, which a target_grid() shares among groups of threads.
template <class T, class Visit>
__device__ void for_each_pair(const LevelLoss<T>& loss, unsigned group_size, Visit visit) {
  const int first = loss.targets.offsets[blockIdx.x];
  const auto anchors = static_cast<unsigned>(loss.level.anchor_count);
  const unsigned pairs = (loss.targets.offsets[blockIdx.x + 1] - first) * anchors;
  const unsigned groups = gridDim.y * blockDim.x / group_size;
  for (unsigned pair = (blockIdx.y * blockDim.x + threadIdx.x) / group_size; pair < pairs; pair += groups) {
    visit(first + static_cast<int>(pair / anchors), static_cast<int>(pair % anchors));
  }
}

template <class T>
__global__ void claim_slots(LevelLoss<T> loss) {
  int matches = 0;
  for_each_pair(loss, 1, [&](int target, int anchor) {
    const Claims claims = loss.claims(target, anchor);
    matches += claims.count;
    for (int i = 0; i < claims.count; ++i) {
      const Position cell{static_cast<int>(blockIdx.x), claims.y[i], claims.x[i]};
      Slot& slot = loss.slot(pixel_at(cell, loss.level.extent), anchor);
      atomicMax(&slot.end, target + 1);
      atomicMax(&slot.first_to_max, INT_MAX - target);
      const float overlap = loss.overlap(target, anchor, cell).value;
      if (overlap > 0) atomicMax(&slot.overlap_bits, same_bits<int>(overlap));
    }
  });
  if (matches > 0) atomicAdd(loss.matches, matches);
}

__global__ void widen_counts(const int* counts, int levels, double* widened) {
  for (int64_t level = first_item(); level < levels; level += item_step()) widened[level] = counts[level];
}

template <class T>
__global__ void objectness_term(LevelLoss<T> loss, Pair<double>* partials) {
  const Level<T>& level = loss.level;
  const int channel = own_column() * kLanes<T>;
  const float weight = loss.weights().objectness;
  const float scale = weight * loss.gradient_scale();
  // With few classes, a pack holds the objectness of more than one anchor.
  const int first_anchor = (channel + level.classes) / (kFirstClass + level.classes);
  float sum = 0;
  for (unsigned pixel = first_pixel(); pixel < level.extent.pixels && channel < level.extent.channels;
       pixel += pixel_step()) {
    Pack<T> gradient{};
    for (int anchor = first_anchor; anchor < level.anchor_count; ++anchor) {
      const int lane = level.channel(anchor, kObjectness) - channel;
      if (lane >= kLanes<T>) break;
      const ValueAndSlope term = objectness_loss(loss.settings, level.logit(pixel, anchor, kObjectness),
                                                 same_bits<float>(loss.slot(pixel, anchor).overlap_bits));
      sum += term.value;
#pragma unroll
      for (int i = 0; i < kLanes<T>; ++i) gradient[i] = i == lane ? term.slope * scale : gradient[i];
    }
    if (loss.has_gradient()) level.grad_logits.write(pixel, channel, gradient);
  }
  const Pair<double> total = sum_over_block({static_cast<double>(sum) * weight, 0});
  if (thread_in_block() == 0) partials[block_in_grid()] = total;
}

// The loss of one class logit, summed over `hits` matches that have its class and `misses` that do not.
__device__ ValueAndSlope summed_class_loss(const LossSettings& settings, float logit, int hits, int misses) {
  ValueAndSlope sum{};
  for (int is_hit = 0; is_hit < 2; ++is_hit) {
    const auto times = static_cast<float>(is_hit == 1 ? hits : misses);
    if (times == 0) continue;
    const ValueAndSlope term = class_loss(settings, logit, is_hit == 1);
    sum.value += times * term.value;
    sum.slope += times * term.slope;
  }
  return sum;
}

// Handles one claimed slot, with the classes shared among kThreadsPerSlot threads. Returns this thread's part of the
// unweighted sums of the box and the class loss.
template <class T>
__device__ Pair<float> match_slot(const LevelLoss<T>& loss, const Position& cell, int anchor) {
  const Level<T>& level = loss.level;
  const int lane = static_cast<int>(threadIdx.x) % kThreadsPerSlot;
  const unsigned pixel = pixel_at(cell, level.extent);
  const Slot slot = loss.slot(pixel, anchor);
  const LevelWeights weights = loss.weights();
  Pair<float> sums{};
  int matches = 0;
  float box_slope = 0;  // of logit `lane`
  for (int target = slot.first(); target < slot.end; ++target) {
    const int times = loss.times_claimed(target, anchor, cell);
    matches += times;
    if (times == 0 || lane >= kObjectness) continue;
    const auto [value, by] = loss.overlap(target, anchor, cell);
    if (lane == 0) sums.first += static_cast<float>(times) * (1 - value);
    box_slope -= static_cast<float>(times) * (lane == 0 ? by.x : lane == 1 ? by.y : lane == 2 ? by.w : by.h);
  }
  if (lane < kObjectness) loss.set_gradient(pixel, anchor, lane, box_slope * weights.box * loss.gradient_scale());
  for (int class_id = lane; class_id < level.classes && level.classes > 1; class_id += kThreadsPerSlot) {
    int hits = 0;
    for (int target = slot.first(); target < slot.end; ++target) {
      if (loss.targets.rows[target].class_id == class_id) hits += loss.times_claimed(target, anchor, cell);
    }
    const float logit = level.logit(pixel, anchor, kFirstClass + class_id);
    const ValueAndSlope term = summed_class_loss(loss.settings, logit, hits, matches - hits);
    sums.second += term.value;
    loss.set_gradient(pixel, anchor, kFirstClass + class_id, term.slope * weights.classes * loss.gradient_scale());
  }
  return sums;
}

__device__ bool repeats_earlier_claim(const Claims& claims, int index) {
  for (int i = 0; i < index; ++i) {
    if (claims.x[i] == claims.x[index] && claims.y[i] == claims.y[index]) return true;
  }
  return false;
}

// A slot is handled by the threads of the first target that claims it. They add up all of the slot's targets in order.
template <class T>
__global__ void match_terms(LevelLoss<T> loss, Pair<double>* partials) {
  Pair<double> sums{};
  for_each_pair(loss, kThreadsPerSlot, [&](int target, int anchor) {
    const Claims claims = loss.claims(target, anchor);
    for (int i = 0; i < claims.count; ++i) {
      const Position cell{static_cast<int>(blockIdx.x), claims.y[i], claims.x[i]};
      const bool is_first = loss.slot(pixel_at(cell, loss.level.extent), anchor).first() == target;
      if (is_first && !repeats_earlier_claim(claims, i)) sums += match_slot(loss, cell, anchor);
    }
  });
  const LevelWeights weights = loss.weights();
  const Pair<double> total = sum_over_block({sums.first * weights.box, sums.second * weights.classes});
  if (threadIdx.x == 0) partials[block_in_grid()] = total;
}

__global__ void finish_loss(const Pair<double>* objectness_partials, int objectness_count,
                            const Pair<double>* match_partials, int match_count, double* terms) {
  const Pair<double> objectness = sum_partials(objectness_partials, objectness_count);
  const Pair<double> matched = sum_partials(match_partials, match_count);
  if (threadIdx.x != 0) return;
  terms[0] = matched.first;
  terms[1] = objectness.first;
  terms[2] = matched.second;
}

// blockIdx.x is the image. The host does not know how many targets there are, so the grid is sized by the level's cells
// instead.
Grid target_grid(const Stream& stream, const Shape& shape) {
  const int filling = ceil_div(stream.multiprocessors() * kReduceBlocks, shape.n);
  return {dim3(shape.n, std::min(filling, ceil_div(shape.h * shape.w, kThreadsPerSlot))), dim3(kBlockThreads)};
}

}  // namespace

template <>
void enqueue(Stream& stream, const op::AnchorLoss& op) {
  const op::AnchorHead& head = op.head;
  int objectness_count = 0;
  int match_count = 0;
  size_t slot_count = 0;
  for (const op::AnchorLevel& level : head.levels) {
    require_that(!level.grad_logits || op.loss_scale != nullptr, "a gradient has a loss scale");
    objectness_count += blocks_of(pixel_grid(stream, level.logits));
    match_count += blocks_of(target_grid(stream, level.logits.shape));
    slot_count += level.logits.shape.pixels() * head.anchors_per_level;
  }
  const auto levels = static_cast<int>(head.levels.size());
  const size_t zeroed_bytes = slot_count * sizeof(Slot) + levels * sizeof(int);
  auto* const objectness_partials = static_cast<Pair<double>*>(
      stream.scratch((objectness_count + match_count) * sizeof(Pair<double>) + levels * sizeof(double) + zeroed_bytes));
  Pair<double>* const match_partials = objectness_partials + objectness_count;
  auto* const batch_matches = reinterpret_cast<double*>(match_partials + match_count);
  auto* const slots = reinterpret_cast<Slot*>(batch_matches + levels);
  auto* const matches = reinterpret_cast<int*>(slots + slot_count);
  stream.fill(slots, 0, zeroed_bytes);

  const bool has_peers = op.peers.communicator != nullptr;
  const auto for_each_level = [&](const auto& visit) {
    Slot* next_slots = slots;
    for (int index = 0; index < levels; ++index) {
      const op::AnchorLevel& level = head.levels[index];
      with_type(level.logits.dtype, [&]<class T>(T) {
        visit(level.logits, LevelLoss<T>{level_of<T>(head, level), op.targets, op.settings, op.loss_scale,
                                         batch_images(op.peers, level.logits.shape.n), next_slots, matches + index,
                                         has_peers ? batch_matches + index : nullptr});
      });
      next_slots += level.logits.shape.pixels() * head.anchors_per_level;
    }
  };
  for_each_level([&]<class T>(const Tensor& logits, const LevelLoss<T>& loss) {
    launch(stream, "claim_slots", claim_slots<T>, target_grid(stream, logits.shape), loss);
  });
  if (has_peers)
    launch(stream, "widen_counts", widen_counts, flat_grid(stream, levels), matches, levels, batch_matches);
  sum_over(op.peers, batch_matches, levels);

  Pair<double>* next_objectness = objectness_partials;
  Pair<double>* next_match = match_partials;
  for_each_level([&]<class T>(const Tensor& logits, const LevelLoss<T>& loss) {
    const Grid cells = pixel_grid(stream, logits);
    const Grid targets = target_grid(stream, logits.shape);
    launch(stream, "objectness_term", objectness_term<T>, cells, loss, next_objectness);
    launch(stream, "match_terms", match_terms<T>, targets, loss, next_match);
    next_objectness += blocks_of(cells);
    next_match += blocks_of(targets);
  });
  launch(stream, "finish_loss", finish_loss, flat_grid(stream, 1), objectness_partials, objectness_count,
         match_partials, match_count, op.terms);
}

}  // namespace yolamp::kernels::gpu
