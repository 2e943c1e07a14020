#pragma once

#include "kernels/anchor_free_head.h"
#include "kernels/math/keypoint_likelihood.h"

// The losses of keypoints, under the rules of kernels/ops.h.
namespace yolamp::kernels::op {

// The location and visibility terms (kernels/math/keypoint_loss.h). Its gradients are the levels' `grad_extras`.
struct KeypointLoss {
  LossOperands operands;
};

// Channel 2 * keypoint + axis of `logits` is that coordinate's sigma, before a sigmoid. Both are packed.
struct SigmaLevel {
  Tensor logits;
  Tensor gradient;
};

// The likelihood term (kernels/math/keypoint_likelihood.h), which only training has. It adds to the levels'
// `grad_extras` and to the flow's gradients, and writes those of the sigmas.
struct KeypointLikelihood {
  LossOperands operands;
  std::vector<SigmaLevel> sigmas;
  Flow flow{};
  void* workspace = nullptr;  // a LikelihoodWorkspace
};

// Its size depends on the batch's shape, and not on how many objects it has.
struct LikelihoodWorkspace {
  // Each worker takes every workers-th tile of points, and sums a gradient of the flow of its own.
  int workers;
  PackedFlow* flow;
  float* gradients;  // (worker, net, PackedNet::kPitch)
  PointId* points;   // with room for every keypoint of every cell

  static size_t bytes_for(int images, int64_t cells, int keypoints);
  // Also checks that the op's tensors fit together.
  explicit LikelihoodWorkspace(const KeypointLikelihood& op);
};

template <class Access>
Likelihood<Access> likelihood_of(const KeypointLikelihood& op) {
  const LossOperands& operands = op.operands;
  Likelihood<Access> likelihood{
      {grid_of(operands.head), planes_of(operands.head)}, {}, operands.targets, operands.assignment.cells};
  for (size_t i = 0; i < op.sigmas.size(); ++i)
    likelihood.sigmas[i] = {op.sigmas[i].logits.data, op.sigmas[i].logits.pitch};
  return likelihood;
}

}  // namespace yolamp::kernels::op
