#pragma once

#include <cstdint>

#include "kernels/math/recipe.h"

namespace yolamp::cpu {

// render_pixel() for a whole sample, vectorised, on the calling thread. Overwrites width x height packed RGB pixels.
void render(const Recipe& recipe, uint8_t* pixels);

}  // namespace yolamp::cpu
