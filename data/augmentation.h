#pragma once

#include <array>
#include <optional>

#include "common/input_spec.h"
#include "data/keypoint_schema.h"

namespace yolamp::data {

// Where copy-paste takes its objects from: the sample's own mirror image, or another sample.
enum class CopyPasteMode { flip, mixup };

// The augmentation hyperparameters, named as in a hyp file. With the defaults, images are left unchanged.
struct Augmentation {
  double mosaic = 0, mixup = 0, fliplr = 0, flipud = 0;  // probabilities
  double degrees = 0, translate = 0, scale = 0, shear = 0, perspective = 0;
  double hsv_h = 0, hsv_s = 0, hsv_v = 0;
  std::optional<std::array<double, 2>> scale_range;  // the least and the most zoom, in place of 1 +- scale
  double cutmix = 0, bgr = 0;                        // probabilities
  double copy_paste = 0;                             // a share of the objects
  CopyPasteMode copy_paste_mode = CopyPasteMode::flip;
  bool pastes_as_yolov5 = false;  // in the flip mode: only in mosaics, and with YOLOv5's choice of objects
};

// Whether cutmix or copy-paste takes in other images, which they do with or without mosaic.
bool borrows_images(const Augmentation& augmentation);

// Whether training should read the labels' polygons. Without a rotation, a paste or a cut through the middle of an
// image, they would only trim the boxes at the frame's edge, and they take many times the memory of the boxes.
bool needs_polygons(const Augmentation& augmentation, const InputSpec& input);

// Turns off the changes of colour that have no meaning for such images.
Augmentation suited_to(const InputSpec& input, Augmentation augmentation);

// Turns off all that mirrors an object, if the task has keypoints and no flip_idx says which of them trade places.
Augmentation suited_to(const TaskSpec& task, const KeypointSchema& keypoints, Augmentation augmentation);

}  // namespace yolamp::data
