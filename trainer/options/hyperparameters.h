#pragma once

#include <span>
#include <string>

#include "common/configs.h"
#include "data/augmentation.h"

namespace yolamp {

// The keys of YOLOv5's hyperparameter files. docs/training.md explains them.
struct Hyperparameters : Augmentation {
  double lr0 = 0, lrf = 0, momentum = 0, weight_decay = 0;
  double warmup_epochs = 0, warmup_momentum = 0, warmup_bias_lr = 0;
  double box = 0, obj = 0, cls = 0, obj_pw = 0, cls_pw = 0, fl_gamma = 0, label_smoothing = 0;
  double anchor_t = 0;
  double anchors = 0;                // per level; 0 keeps the model's
  double iou_t = 0, copy_paste = 0;  // without effect
};

Hyperparameters default_hyperparameters();

// The defaults, then `file`, then each "KEY=VALUE" of `overrides`.
Hyperparameters read_hyperparameters(const ConfigText& file, std::span<const std::string> overrides = {});

std::string to_yaml(const Hyperparameters& hyp);

}  // namespace yolamp
