#pragma once

#include "kernels/backend.h"
#include "models/graph/graph.h"

namespace yolamp {

// Holds `backend` to the CPU in strict fp32, on fixed inputs: each kind of op, the loss, and one whole step of a small
// model with its update. A difference is a device error that names the op.
void check_trust(Backend& backend);

// That model and its batch's shape, for the test that its inputs are free of near-ties.
Graph trust_graph();
constexpr Shape kTrustImages{2, 32, 32, 3};

}  // namespace yolamp
