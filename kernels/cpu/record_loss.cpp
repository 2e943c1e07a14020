#include "kernels/cpu/kernels.h"
#include "kernels/peers.h"

namespace yolamp::kernels::cpu {

template <>
void run(const op::RecordLoss& op) {
  sum_over(op.peers, op.record->pending, kMaxLossTerms);
  record_pending_loss(*op.record);
}

}  // namespace yolamp::kernels::cpu
