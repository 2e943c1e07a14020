#pragma once

#include "models/parameters.h"
#include "models/plan/schedule.h"
#include "trainer/evaluation/nms.h"
#include "trainer/model.h"
#include "trainer/options/option_values.h"

namespace yolamp {

// Trained weights on a device, from the options weights, device and no_self_check: what val and detect run.
struct Inference {
  explicit Inference(const OptionValues& values);
  Inference(const Inference&) = delete;
  Inference& operator=(const Inference&) = delete;

  // 640 if the weights do not say.
  int trained_size() const;
  // As many images, up to `limit`, as fit into memory. A device error if none does.
  int images_at_once(int side, int limit) const;
  // The first 16-bit format that amp or half asks for and that works on such batches, else fp32.
  DType choose_precision(const OptionValues& values, const Shape& images) const;

  std::unique_ptr<Backend> backend;
  Model model;
  ParameterLayout layout;
};

// `options`, with what conf_thres, iou_thres and max_det say.
NmsOptions read_nms(const OptionValues& values, NmsOptions options);

// For predictions that are not finite: goes on in fp32, or fails if that is what made them.
void retreat_to_fp32(Parameters& parameters);

}  // namespace yolamp
