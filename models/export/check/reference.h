#pragma once

#include "models/export/check/network.h"

namespace yolamp::models {

// The model that an exported file is compared with: unfolded, and in fp32.
class Reference {
 public:
  // Measures how far a network is from the reference, in one or more places.
  using Distances = std::function<std::vector<double>(Network& other)>;

  // `stored` is the precision of the file's weights. The other arguments must outlive this.
  Reference(Backend& backend, const Graph& graph, const NamedTensors& tensors, DType stored)
      : backend_(backend), tensors_(tensors), stored_(stored), network_(backend, graph, tensors) {}

  Network& network() { return network_; }
  bool is_half() const { return stored_ == DType::f16; }

  // The most that each of a file's `errors` may be. That is `usual`, unless an error exceeds it. The limits then rise
  // to a multiple of the distances of up to this many `copies` of the model, whose weights differ only by rounding.
  std::vector<double> limits(const std::vector<double>& errors, double usual, int copies,
                             const Distances& distances) const;

 private:
  Backend& backend_;
  const NamedTensors& tensors_;
  DType stored_;
  Network network_;
};

}  // namespace yolamp::models
