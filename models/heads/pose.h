#pragma once

#include "models/heads/anchor_free.h"

// The heads that predict keypoints: Ultralytics' Pose, and YOLO26's Pose26.
namespace yolamp::models {

extern const TaskHead pose_head;
// It also predicts each keypoint's uncertainty in training, for a likelihood loss.
extern const TaskHead pose26_head;

// `shape` is the value of `kpt_shape`.
kernels::Extras keypoint_extras(const Yaml& shape, bool as_yolo26);

}  // namespace yolamp::models
