#pragma once

#include "kernels/ranks.h"
#include "trainer/learner.h"

namespace yolamp {

// Every rank has tensors of the same names and sizes.
void take_leads_tensors(Ranks& ranks, NamedTensors& tensors);

// Devices of one kind keep their replicas bit-identical, but those of different kinds may round an update differently.
// If they have, this makes `state` rank 0's, and returns true on every rank.
bool realign(Ranks& ranks, LearnerState& state);

}  // namespace yolamp
