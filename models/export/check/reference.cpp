#include "models/export/check/reference.h"

#include <algorithm>
#include <cmath>

#include "common/random.h"

namespace yolamp::models {
namespace {

// Moves each parameter at random by about one rounding error.
NamedTensors with_rounding_noise(const Graph& graph, NamedTensors tensors, DType precision, uint64_t seed) {
  const double noise = precision == DType::f16 ? 0x1p-11 : 0x1p-23;
  Random random{hash_name("rounding"), seed};
  for (const Parameter& parameter : graph.parameters) {
    for (float& value : tensors.at(parameter.name).values)
      value = static_cast<float>(value * (1 + random.uniform(-noise, noise)));
  }
  return tensors;
}

}  // namespace

std::vector<double> Reference::limits(const std::vector<double>& errors, double usual, int copies,
                                      const Distances& distances) const {
  // A correct file's error and a copy's distance are two draws of much the same noise.
  constexpr double kMargin = 16;
  std::vector<double> limits(errors.size(), usual);
  const auto fits = [](double error, double limit) { return error <= limit || std::isinf(error); };
  for (int seed = 0; seed < copies && !std::ranges::equal(errors, limits, fits); ++seed) {
    Network copy(backend_, network_.graph(), with_rounding_noise(network_.graph(), tensors_, stored_, seed));
    std::ranges::transform(limits, distances(copy), limits.begin(), [](double limit, double distance) {
      return std::isfinite(distance) ? std::max(limit, kMargin * distance) : limit;
    });
  }
  return limits;
}

}  // namespace yolamp::models
