#pragma once

#include "kernels/cuda/stream.h"

// The ops that make a network's input and thin out its output.
namespace yolamp::cuda {

void enqueue(Stream& stream, const op::Render& op);
void enqueue(Stream& stream, const op::Shortlist& op);

}  // namespace yolamp::cuda
