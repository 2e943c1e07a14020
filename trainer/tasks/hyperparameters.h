#pragma once

#include <span>
#include <string>

#include "common/configs.h"
#include "common/task.h"
#include "data/augmentation.h"

namespace yolamp::tasks {

// YOLOv5's hyperparameter files and Ultralytics' share most of their keys, and each has a few of its own.
enum class KeySet { yolov5, ultralytics };

// The values of a hyperparameter file. docs/training.md explains them.
struct Hyperparameters : data::Augmentation {
  KeySet keys = KeySet::yolov5;      // which keys may be set, and are written out
  TaskKind task = TaskKind::detect;  // the keys of other tasks are ignored

  double lr0 = 0, lrf = 0, momentum = 0, weight_decay = 0;
  double warmup_epochs = 0, warmup_momentum = 0, warmup_bias_lr = 0;
  double nbs = 64;
  double box = 0, cls = 0;

  // YOLOv5's own.
  double obj = 0, obj_pw = 0, cls_pw = 0, fl_gamma = 0, label_smoothing = 0;
  double anchor_t = 0;
  double anchors = 0;  // per level; 0 keeps the model's
  double iou_t = 0;    // without effect

  // Ultralytics' own.
  double dfl = 0, close_mosaic = 0;
  double class_weight_power = 0;  // its cls_pw, which is not YOLOv5's
  double angle = 0, pose = 0, kobj = 0, rle = 0;
};

// Starts from `defaults`, applies `file` if it has a name, and then each "KEY=VALUE" of `overrides`.
Hyperparameters read_hyperparameters(Hyperparameters defaults, const ConfigText& file,
                                     std::span<const std::string> overrides = {});

// Whether any family has a hyperparameter of this name.
bool is_hyperparameter(std::string_view name);

std::string to_yaml(const Hyperparameters& hyp);

}  // namespace yolamp::tasks
