#pragma once

#include "trainer/setup.h"

namespace yolamp {

// Chooses the precision, and trains to the last epoch. If it is asked to stop first, it saves, and returns the error
// to end with.
std::optional<Error> run_training(Setup& setup);

}  // namespace yolamp
