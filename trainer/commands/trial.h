#pragma once

#include "trainer/amp/candidate.h"
#include "trainer/model.h"
#include "trainer/options/option_values.h"

namespace yolamp {

// A model on a device with made-up data, from the options weights, cfg, imgsz and batch_size: what bench and doctor
// run.
struct Trial {
  // `backend` must outlive this.
  Trial(const OptionValues& values, Backend& backend);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  Model model;
  int image_size;
  ParameterLayout layout;
  LearnerOptions options;
  MemoryBudget budget;
  Batch batch;
  CheckSubject subject;
};

}  // namespace yolamp
