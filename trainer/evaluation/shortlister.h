#pragma once

#include <functional>

#include "kernels/buffer.h"
#include "kernels/shortlist.h"
#include "trainer/evaluation/nms.h"

namespace yolamp {

// Fetches only those predictions that NMS would look at.
class Shortlister {
 public:
  Shortlister(Backend& backend, const NmsOptions& options);

  using Lists = std::vector<std::vector<BoxCandidate>>;  // by image

  // Hands `take` the candidates of a few images at a time. Returns whether all of the predictions were finite.
  bool fetch(const Tensor& predictions, const std::function<void(Lists)>& take);

 private:
  Backend& backend_;
  NmsOptions options_;
  Buffer<uint8_t> wanted_;
  Buffer<BoxCandidate> candidates_;
  Buffer<op::Shortlist::Summary> summaries_;
  Buffer<std::byte> workspace_;
};

}  // namespace yolamp
