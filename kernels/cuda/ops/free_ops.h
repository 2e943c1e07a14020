#pragma once

#include "kernels/cuda/stream.h"

// Each function queues the kernels of one op of kernels/free_head.h.
namespace yolamp::cuda {

void enqueue(Stream& stream, const op::FreeLoss& op);
void enqueue(Stream& stream, const op::FreeDecode& op);

}  // namespace yolamp::cuda
