#pragma once

#include <cstdint>

#include "data/dataset.h"
#include "data/images/image.h"

// The built-in data set: circles, squares and triangles on cluttered gradients. Its images are generated on demand.
// For oriented boxes the shapes are elongated and turned. For pose they lean, and their keypoints are three dots.
namespace yolamp::data {

Dataset shapes_dataset(const DatasetOptions& options);

// The pixels of the image with this LabelledImage::shapes_seed and shapes_task.
Image paint_shapes(uint64_t seed, TaskKind task);

}  // namespace yolamp::data
