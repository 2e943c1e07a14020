#pragma once

#include "trainer/amp/candidate.h"

namespace yolamp {

// Checks the precisions that `request` makes candidates, and chooses. A precision that `events` tell was given up
// earlier in the run stays so. Call check_trust() first on a GPU.
AmpReport self_check(const CheckSubject& subject, const AmpRequest& request, std::vector<AmpEvent> events = {});

// The choice among the report's candidates, with its verdict.
void choose_precision(AmpReport& report);

// A device error if the report's choice cannot be used, or is not what a strict request asked for.
void require_acceptable(const AmpReport& report, const AmpRequest& request);

}  // namespace yolamp
