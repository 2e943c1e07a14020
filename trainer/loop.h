#pragma once

#include "trainer/setup.h"

namespace yolamp {

// Chooses the precision, and trains to the last epoch.
void run_training(Setup& setup);

}  // namespace yolamp
