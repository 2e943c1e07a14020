#include "kernels/keypoint_loss.h"

#include <algorithm>
#include <limits>

#include "common/error.h"
#include "common/text.h"

namespace yolamp::kernels::op {
namespace {

// An image with a few people has about this many tiles of points. The largest GPUs are full at the limit.
int likelihood_workers(int images) { return std::min(8 * images, 256); }

}  // namespace

size_t LikelihoodWorkspace::bytes_for(int images, int64_t cells, int keypoints) {
  if (cells * keypoints > std::numeric_limits<PointId>::max()) {
    fail(ErrorKind::usage, "A batch would predict {} keypoints, and the limit is 2^31. Lower --batch-size or --imgsz.",
         with_commas(cells * keypoints));
  }
  return sizeof(PackedFlow) + sizeof(float) * kPackedFlowFloats * likelihood_workers(images) +
         sizeof(PointId) * cells * keypoints;
}

LikelihoodWorkspace::LikelihoodWorkspace(const KeypointLikelihood& op)
    : workers(likelihood_workers(op.operands.head.levels.at(0).boxes.shape.n)),
      flow(static_cast<PackedFlow*>(op.workspace)),
      gradients(reinterpret_cast<float*>(flow + 1)),
      points(reinterpret_cast<PointId*>(gradients + int64_t{workers} * kPackedFlowFloats)) {
  const AnchorFreeHead& head = op.operands.head;
  require(op.sigmas.size() == head.levels.size(), "each level has sigmas");
  for (size_t i = 0; i < head.levels.size(); ++i) {
    const Tensor& extras = head.levels[i].grad_extras;
    const Shape shape{extras.shape.n, extras.shape.h, extras.shape.w, op.sigmas[i].logits.shape.c};
    for (const Tensor& tensor : {op.sigmas[i].logits, op.sigmas[i].gradient}) {
      require(extras && tensor.is_packed() && tensor.dtype == extras.dtype && tensor.shape == shape &&
                  shape.c >= 2 * head.extras.keypoints(),
              "a level's sigmas and their gradient are packed, and fit its keypoints' gradient");
    }
  }
}

}  // namespace yolamp::kernels::op
