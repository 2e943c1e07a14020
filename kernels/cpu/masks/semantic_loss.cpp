// YOLO26's semantic loss. A first pass takes the sums that the Dice loss needs, and a second writes the gradient.
#include <algorithm>
#include <vector>

#include "kernels/cpu/anchor_free/cell_range.h"
#include "kernels/cpu/kernels.h"
#include "kernels/mask_loss.h"
#include "kernels/math/mask_loss.h"
#include "kernels/peers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/masks/semantic_loss.cpp"
#include <hwy/foreach_target.h>  // must come before the other Highway headers

#include "kernels/cpu/masks/cross_entropy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace yolamp::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPiecePixels = 256;

// The sums over a piece of one image, for each channel.
struct PieceSums {
  std::vector<float> cross_entropy, shared, total;
};

// The derivatives of an image's Dice losses, for each channel.
struct DiceSlopes {
  std::vector<float> on_class, elsewhere;
};

// Calls visit(pixel of the batch, channel, logits, truths) for each vector of the piece.
template <class T, class D, class Visit>
HWY_INLINE void for_each_logit(D d, const op::SemanticLoss& op, int image, int piece, Visit visit) {
  const Shape map = op.logits.shape;
  const SemanticTruth truth{op.operands.targets, map.h, map.w};
  const Pixels<T> logits(op.logits);
  const auto lane_numbers = hn::Iota(d, 0);
  for (int place = piece * kPiecePixels; place < std::min((piece + 1) * kPiecePixels, map.h * map.w); ++place) {
    const int64_t pixel = int64_t{image} * map.h * map.w + place;
    const int class_id = truth.class_at(image, place);
    for (int c = 0; c < map.c; c += lanes(d)) {
      const auto is_true = hn::Eq(lane_numbers, hn::Set(d, static_cast<float>(class_id - c)));
      visit(pixel, c, load(d, logits[pixel] + c), hn::IfThenElseZero(is_true, hn::Set(d, 1.F)));
    }
  }
}

template <class T, class D>
PieceSums sum_piece(D d, const op::SemanticLoss& op, int image, int piece) {
  const std::vector<float> zeros(op.logits.shape.c);
  PieceSums sums{zeros, zeros, zeros};
  const auto add = [d](hn::Vec<D> values, float* sum) { store(hn::Add(load(d, sum), values), d, sum); };
  for_each_logit<T>(d, op, image, piece, [&](int64_t /*pixel*/, int c, hn::Vec<D> logits, hn::Vec<D> truths) {
    const auto p = probability_of(d, logits);
    add(cross_entropy_of(d, logits, truths), &sums.cross_entropy[c]);
    add(hn::Mul(p, truths), &sums.shared[c]);
    add(hn::Add(p, truths), &sums.total[c]);
  });
  return sums;
}

template <class T, class D>
void write_piece(D d, const op::SemanticLoss& op, int image, int piece, const DiceSlopes& slopes,
                 SemanticWeights weights) {
  const Pixels<T> gradients(op.grad_logits);
  const int classes = op.operands.head.classes;
  for_each_logit<T>(d, op, image, piece, [&](int64_t pixel, int c, hn::Vec<D> logits, hn::Vec<D> truths) {
    const auto p = probability_of(d, logits);
    const auto by_p =
        hn::IfThenElse(hn::Gt(truths, hn::Zero(d)), load(d, &slopes.on_class[c]), load(d, &slopes.elsewhere[c]));
    const auto of_dice = hn::Mul(hn::Mul(by_p, hn::Set(d, weights.dice)), hn::NegMulAdd(p, p, p));
    const auto gradient = hn::MulAdd(hn::Sub(p, truths), hn::Set(d, weights.cross_entropy), of_dice);
    store(hn::IfThenElseZero(hn::FirstN(d, std::clamp(classes - c, 0, lanes(d))), gradient), d, gradients[pixel] + c);
  });
}

void semantic_loss(const op::SemanticLoss& op) {
  const op::LossOperands& operands = op.operands;
  const Shape& map = op.logits.shape;
  const int pieces = ceil_div(map.h * map.w, kPiecePixels);
  const auto weights = [&](float scale) {
    return semantic_weights(operands.settings, *operands.assignment.totals, batch_images(operands.peers, map.n),
                            operands.head.classes, map.h * map.w, scale);
  };
  std::vector<PieceSums> sums(static_cast<size_t>(map.n) * pieces);
  with_vectors(op.logits.dtype, map.c, [&]<class D, class T>(D d, T) {
    parallel_each(sums.size(), [&](int task) { sums[task] = sum_piece<T>(d, op, task / pieces, task % pieces); });
  });

  std::vector<DiceSlopes> slopes(map.n, {std::vector<float>(map.c), std::vector<float>(map.c)});
  double cross_entropies = 0;
  double dice_losses = 0;
  for (int image = 0; image < map.n; ++image) {
    for (int c = 0; c < operands.head.classes; ++c) {
      double shared = 0;
      double total = 0;
      for (int task = image * pieces; task < (image + 1) * pieces; ++task) {
        cross_entropies += sums[task].cross_entropy[c];
        shared += sums[task].shared[c];
        total += sums[task].total[c];
      }
      const DiceLoss dice = dice_loss(static_cast<float>(shared), static_cast<float>(total));
      dice_losses += dice.value;
      slopes[image].on_class[c] = dice.on_class;
      slopes[image].elsewhere[c] = dice.elsewhere;
    }
  }
  if (operands.terms != nullptr)
    operands.terms[kSemanticTerm] = cross_entropies * weights(1).cross_entropy + dice_losses * weights(1).dice;
  if (!op.grad_logits) return;
  with_vectors(op.logits.dtype, map.c, [&]<class D, class T>(D d, T) {
    parallel_each(sums.size(), [&](int task) {
      write_piece<T>(d, op, task / pieces, task % pieces, slopes[task / pieces],
                     weights(operands.gradient_scale().value()));
    });
  });
}

}  // namespace
}  // namespace yolamp::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace yolamp::kernels::cpu {

HWY_EXPORT(semantic_loss);

template <>
void run(const op::SemanticLoss& op) {
  validate(op);
  HWY_DYNAMIC_DISPATCH(semantic_loss)(op);
}

}  // namespace yolamp::kernels::cpu
#endif
