#pragma once

#include "data/readers/catalogues.h"
#include "data/readers/layouts/layout.h"

namespace yolamp::data {

// Finds how many keypoints a data set has and in which order, from its data YAML and its labels, and puts that into
// `classes`. The result does not depend on which splits are requested. Its count is 0 if nothing tells it.
// `first` is the first split that will be read. It is a data error if `model` has a count, and the data's differs.
KeypointSchema find_keypoints(const Layout& layout, std::string_view first, Catalogues& catalogues, KeypointShape model,
                              Classes& classes);

}  // namespace yolamp::data
