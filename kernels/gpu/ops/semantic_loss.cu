#include <algorithm>

#include "kernels/gpu/ops/reduce.cuh"
#include "kernels/mask_loss.h"
#include "kernels/math/mask_loss.h"
#include "kernels/peers.h"

// semantic_sums sums over strips of each image, and semantic_dice turns those sums into the Dice loss of each class in
// each image. semantic_gradient then goes over the logits again.
namespace yolamp::kernels::gpu {
namespace {

constexpr int kMaxSemanticStrips = 64;  // of one image, which one thread adds up

template <class T>
struct SemanticMap {
  View<T> logits, gradients;
  Extent extent;
  SemanticTruth truth;
  int classes;
  int batch_images;  // of all ranks
  LossSettings settings;
  const AssignmentTotals* totals;

  __device__ int area() const { return extent.height * extent.width; }
  __device__ SemanticWeights weights(float scale) const {
    return semantic_weights(settings, *totals, batch_images, classes, area(), scale);
  }
};

// The grid is a pixel_grid() of one image, and its z is the image.
template <class T>
__global__ void semantic_sums(SemanticMap<T> map, Pair<float>* strips, Pair<double>* partials) {
  const auto image = static_cast<int>(blockIdx.z);
  const int channel = own_column() * kLanes<T>;
  Lanes<Pair<float>, kLanes<T>> sums{};  // the operands of dice_loss()
  float cross_entropies = 0;
  for (auto place = static_cast<int>(first_pixel()); place < map.area() && channel < map.classes;
       place += static_cast<int>(pixel_step())) {
    const int true_lane = map.truth.class_at(image, place) - channel;
    const Pack<T> logits = map.logits.read(image * map.area() + place, channel);
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) {
      if (channel + i >= map.classes) continue;
      const float truth = i == true_lane ? 1 : 0;
      const float p = sigmoid(logits[i]);
      cross_entropies += anchor_free_class_loss(logits[i], truth).value;
      sums[i] += Pair<float>{p * truth, p + truth};
    }
  }
  store_strip_sums(sums, map.extent.channels, strips + int64_t{image} * gridDim.y * map.extent.channels);
  const Pair<double> total = sum_over_block({cross_entropies, 0});
  if (thread_in_block() == 0) partials[image * gridDim.x * gridDim.y + block_in_grid()] = total;
}

// A thread takes one class of one image.
__global__ void semantic_dice(const Pair<float>* strips, int strip_count, int images, int classes, int channels,
                              DiceLoss* losses, Pair<double>* partials) {
  double sum = 0;
  for (int64_t item = first_item(); item < int64_t{images} * classes; item += item_step()) {
    const Pair<float>* own = strips + item / classes * strip_count * channels + item % classes;
    Pair<float> sums{};
    for (int strip = 0; strip < strip_count; ++strip) sums += own[strip * channels];
    losses[item] = dice_loss(sums.first, sums.second);
    sum += losses[item].value;
  }
  const Pair<double> total = sum_over_block({0, sum});
  if (threadIdx.x == 0) partials[block_in_grid()] = total;
}

// The grid is that of semantic_sums.
template <class T>
__global__ void semantic_gradient(SemanticMap<T> map, const DiceLoss* losses, GradientScale scale) {
  const auto image = static_cast<int>(blockIdx.z);
  const int channel = own_column() * kLanes<T>;
  if (channel >= map.extent.channels) return;
  const SemanticWeights weights = map.weights(scale.value());
  Lanes<DiceLoss, kLanes<T>> dice{};
#pragma unroll
  for (int i = 0; i < kLanes<T>; ++i) {
    if (channel + i < map.classes) dice[i] = losses[int64_t{image} * map.classes + channel + i];
  }
  for (auto place = static_cast<int>(first_pixel()); place < map.area(); place += static_cast<int>(pixel_step())) {
    const int true_lane = map.truth.class_at(image, place) - channel;
    const Pack<T> logits = map.logits.read(image * map.area() + place, channel);
    Pack<T> gradient{};
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) {
      if (channel + i >= map.classes) continue;
      const float p = sigmoid(logits[i]) + nan_unless_finite(logits[i]);
      const bool is_true = i == true_lane;
      gradient[i] = weights.cross_entropy * (is_true ? p - 1 : p) +
                    weights.dice * (is_true ? dice[i].on_class : dice[i].elsewhere) * p * (1 - p);
    }
    map.gradients.write(image * map.area() + place, channel, gradient);
  }
}

template <class T>
__global__ void write_semantic_term(SemanticMap<T> map, const Pair<double>* partials, int count, double* terms) {
  const Pair<double> sums = sum_partials(partials, count);
  const SemanticWeights weights = map.weights(1);
  if (threadIdx.x == 0) terms[kSemanticTerm] = sums.first * weights.cross_entropy + sums.second * weights.dice;
}

template <class T>
void launch_semantic_loss(Stream& stream, const op::SemanticLoss& op) {
  const op::LossOperands& operands = op.operands;
  const Shape& shape = op.logits.shape;
  require_alike({op.logits, op.grad_logits});
  const SemanticMap<T> map{view<T>(op.logits),    view<T>(op.grad_logits),
                           extent_of(op.logits),  {operands.targets, shape.h, shape.w},
                           operands.head.classes, batch_images(operands.peers, shape.n),
                           operands.settings,     operands.assignment.totals};
  Grid by_pack = pixel_grid(stream, op.logits);
  const int strip_count = std::min(ceil_div(static_cast<int>(by_pack.blocks.y), shape.n), kMaxSemanticStrips);
  by_pack.blocks = dim3(by_pack.blocks.x, strip_count, shape.n);
  const int64_t class_maps = int64_t{shape.n} * map.classes;
  const Grid by_class = flat_grid(stream, class_maps);

  const int first_partials = blocks_of(by_pack) * shape.n;
  const int partial_count = first_partials + blocks_of(by_class);
  const int64_t strip_sums = int64_t{shape.n} * strip_count * shape.c;
  auto* const partials = static_cast<Pair<double>*>(stream.scratch(
      partial_count * sizeof(Pair<double>) + strip_sums * sizeof(Pair<float>) + class_maps * sizeof(DiceLoss)));
  auto* const strips = reinterpret_cast<Pair<float>*>(partials + partial_count);
  auto* const losses = reinterpret_cast<DiceLoss*>(strips + strip_sums);

  launch(stream, "semantic_sums", semantic_sums<T>, by_pack, map, strips, partials);
  launch(stream, "semantic_dice", semantic_dice, by_class, strips, strip_count, shape.n, map.classes, shape.c, losses,
         partials + first_partials);
  if (op.grad_logits)
    launch(stream, "semantic_gradient", semantic_gradient<T>, by_pack, map, losses, operands.gradient_scale());
  if (operands.terms == nullptr) return;
  launch(stream, "write_semantic_term", write_semantic_term<T>, flat_grid(stream, 1), map, partials, partial_count,
         operands.terms);
}

}  // namespace

template <>
void enqueue(Stream& stream, const op::SemanticLoss& op) {
  validate(op);
  with_type(op.logits.dtype, [&]<class T>(T) { launch_semantic_loss<T>(stream, op); });
}

}  // namespace yolamp::kernels::gpu
