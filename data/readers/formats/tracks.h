#pragma once

#include "data/readers/formats/regions.h"

namespace yolamp::data {

// The shape of a track at `share` of the way from one keyframe to the next. For detection it is only a box.
Region region_between(const Region& from, const Outline& to, float share, TaskKind task);

size_t points_in(const Geometry& geometry);

}  // namespace yolamp::data
