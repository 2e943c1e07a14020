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

  // Hands `take` the candidates of each image in turn. Returns whether all of the predictions were finite.
  bool fetch(const Tensor& predictions, const std::function<void(std::vector<BoxCandidate>)>& take);

 private:
  Backend& backend_;
  NmsOptions options_;
  Buffer<uint8_t> wanted_;
  Buffer<BoxCandidate> candidates_;
  Buffer<op::Shortlist::Summary> summaries_;
  Buffer<std::byte> workspace_;
};

}  // namespace yolamp
