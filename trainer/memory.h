#pragma once

#include "trainer/learner.h"

namespace yolamp {

// Answers from the plans alone what fits into the memory that was free when it was made.
class MemoryBudget {
 public:
  // `side` is that of the largest image. `layout` must outlive this.
  MemoryBudget(Backend& backend, const ParameterLayout& layout, const LearnerOptions& options, int side);

  size_t needed(Mode mode, DType precision, int images) const;
  // The most images, up to `limit`, that fit at once; 0 if not even one does.
  int largest(Mode mode, DType precision, int limit) const;
  // For --batch-size -1.
  int largest_batch(DType precision) const;
  // A device error that says which batch size fits, unless this one does.
  void require_fit(Mode mode, DType precision, int images) const;

 private:
  Backend& backend_;
  const ParameterLayout& layout_;
  LearnerOptions options_;
  int side_;
  size_t available_;
};

}  // namespace yolamp
