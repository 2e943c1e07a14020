#pragma once

namespace yolamp {

// Work that is queued again at the cost of one launch: a CUDA graph.
class Recording {
 public:
  virtual ~Recording() = default;

  virtual void replay() = 0;
};

}  // namespace yolamp
