#include "models/graph/blocks.h"

#include <array>

namespace yolamp {

Value bottleneck(const Scope& scope, Value x, const BottleneckOptions& options) {
  const Value hidden =
      conv_bn_act(scope / "cv1", x, {.channels = static_cast<int>(options.channels * options.expansion)});
  const bool shortcut = options.shortcut && scope.channels(x) == options.channels;
  return conv_bn_act(scope / "cv2", hidden,
                     {.channels = options.channels,
                      .kernel = 3,
                      .groups = options.groups,
                      .residual = shortcut ? std::optional(x) : std::nullopt});
}

Value c3(const Scope& scope, Value x, int depth, const BottleneckOptions& options) {
  const auto hidden = static_cast<int>(options.channels * options.expansion);
  Value deep = conv_bn_act(scope / "cv1", x, {.channels = hidden});
  const Value shallow = conv_bn_act(scope / "cv2", x, {.channels = hidden});
  for (int i = 0; i < depth; ++i)
    deep = bottleneck(scope / "m" / i, deep, {hidden, options.shortcut, options.groups, 1});
  return conv_bn_act(scope / "cv3", concat(scope, std::array{deep, shallow}), {.channels = options.channels});
}

Value spp(const Scope& scope, Value x, int channels, std::span<const int> kernels) {
  std::vector<Value> pyramid{conv_bn_act(scope / "cv1", x, {.channels = scope.channels(x) / 2})};
  for (const int kernel : kernels) pyramid.push_back(max_pool(scope / "m", pyramid.front(), kernel));
  return conv_bn_act(scope / "cv2", concat(scope, pyramid), {.channels = channels});
}

Value sppf(const Scope& scope, Value x, int channels, int kernel) {
  std::vector<Value> pyramid{conv_bn_act(scope / "cv1", x, {.channels = scope.channels(x) / 2})};
  for (int i = 0; i < 3; ++i) pyramid.push_back(max_pool(scope / "m", pyramid.back(), kernel));
  return conv_bn_act(scope / "cv2", concat(scope, pyramid), {.channels = channels});
}

}  // namespace yolamp
