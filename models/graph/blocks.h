#pragma once

#include "models/graph/builder.h"

// YOLOv5's blocks. The names of their parts are those in its checkpoints.
namespace yolamp {

struct BottleneckOptions {
  int channels = 0;
  bool shortcut = true;
  int groups = 1;
  double expansion = 0.5;
};

Value bottleneck(const Scope& scope, Value x, const BottleneckOptions& options);
Value c3(const Scope& scope, Value x, int depth, const BottleneckOptions& options);
Value spp(const Scope& scope, Value x, int channels, std::span<const int> kernels);
Value sppf(const Scope& scope, Value x, int channels, int kernel);

}  // namespace yolamp
