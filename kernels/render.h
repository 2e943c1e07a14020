#pragma once

#include "kernels/math/recipe.h"
#include "kernels/tensor.h"

namespace yolamp::op {

// render_pixel() for a batch. The recipes, and the images that their tiles point at, are in backend memory.
struct Render {
  const Recipe* recipes = nullptr;  // one for each image, of that image's size
  Tensor images;                    // uint8 RGB, packed
};

}  // namespace yolamp::op
