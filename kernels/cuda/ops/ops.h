#pragma once

#include "kernels/cuda/stream.h"

// Each function queues the kernels of one op of kernels/ops.h, or of a part of a convolution.
namespace yolamp::cuda {

void enqueue(Stream& stream, const op::ScaleImages& op);
void enqueue(Stream& stream, const op::Add& op);
void enqueue(Stream& stream, const op::Cast& op);
void enqueue(Stream& stream, const op::Compare& op);
void enqueue(Stream& stream, const op::BatchStatistics& op);
void enqueue(Stream& stream, const op::NormAct& op);
void enqueue(Stream& stream, const op::NormActBackward& op);
void enqueue(Stream& stream, const op::MaxPool& op);
void enqueue(Stream& stream, const op::MaxPoolBackward& op);
void enqueue(Stream& stream, const op::Upsample& op);
void enqueue(Stream& stream, const op::UpsampleBackward& op);
void enqueue(Stream& stream, const op::AnchorLoss& op);
void enqueue(Stream& stream, const op::AnchorDecode& op);
void enqueue(Stream& stream, const op::Update& op);

// tensor += bias, by channel.
void add_bias(Stream& stream, const Tensor& tensor, const float* bias);
// sums += each channel's sum over all pixels.
void add_channel_sums(Stream& stream, const Tensor& tensor, float* sums);
// sums += values, for a multiple of 8 of them.
void add_to_floats(Stream& stream, const void* values, DType dtype, int64_t count, float* sums);

// Whether this build has code that the current GPU can run.
cudaError_t probe_kernels();

}  // namespace yolamp::cuda
