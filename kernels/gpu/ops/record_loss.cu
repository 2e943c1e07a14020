#include "kernels/gpu/ops/kernel.cuh"
#include "kernels/peers.h"

namespace yolamp::kernels::gpu {
namespace {

__global__ void record_loss(LossRecord* record) { record_pending_loss(*record); }

}  // namespace

template <>
void enqueue(Stream& stream, const op::RecordLoss& op) {
  sum_over(op.peers, op.record->pending, kMaxLossTerms);
  launch(stream, "record_loss", record_loss, {dim3(1), dim3(1)}, op.record);
}

}  // namespace yolamp::kernels::gpu
