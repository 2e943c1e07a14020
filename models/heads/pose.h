#pragma once

#include "models/heads/anchor_free.h"

// The heads that predict keypoints: Ultralytics' Pose, and YOLO26's Pose26.
namespace yolamp::models {

extern const TaskHead kPoseHead;
// It also predicts each keypoint's uncertainty in training, for a likelihood loss.
extern const TaskHead kPose26Head;

// `shape` is the value of `kpt_shape`.
kernels::Extras keypoint_extras(const Yaml& shape, bool as_yolo26);

}  // namespace yolamp::models
