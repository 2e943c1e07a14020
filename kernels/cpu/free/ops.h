#pragma once

#include "kernels/free_head.h"

// The CPU's ops of the anchor-free head.
namespace yolamp::cpu {

void run(const op::FreeLoss& op);
void run(const op::FreeDecode& op);

}  // namespace yolamp::cpu
