#pragma once

#include <span>

#include "models/export/torch/module_tree.h"

namespace yolamp::models {

// What PyTorch, Ultralytics and YOLOv5 expect of an instance of one of their classes. A block needs a row only if it
// differs from these defaults.
struct PythonClass {
  std::string_view name;
  std::string_view package = "ultralytics.nn.modules.block";
  std::string_view yolov5_package;  // empty if ultralytics/yolov5 lacks the class
  // These two are names between spaces.
  std::string_view children;  // for a part of a block: those that it is known by, in the order that they run
  std::string_view lists;     // the children that are a ModuleList, and not a Sequential
  // A YAML list of its constructor's arguments after the channels, where a model YAML may leave those out.
  std::string_view defaults = "[]";
  // Optional: what its constructor sets, besides children and tensors.
  PickledEntries (*attributes)(const TorchModule& module, const Graph& graph) = nullptr;
};

std::span<const PythonClass> python_classes();
// The defaults, for a class that has no row.
PythonClass python_class(std::string_view name);

// Whether a module of an anchor-based model has a class of ultralytics/yolov5. The others take Ultralytics' class,
// which that repository has installed.
bool has_yolov5_class(const TorchModule& module);
// Such as "ultralytics.nn.modules.conv.Conv".
std::string class_path(const TorchModule& module, const Graph& graph);

// Those of a torch.nn.Conv2d or ConvTranspose2d.
PickledEntries convolution_attributes(int inputs, int outputs, const kernels::ConvGeometry& geometry,
                                      bool transposed = false);
// A pose model's `kpt_shape`.
Pickled keypoint_shape(const Head& head);
// How often an SPPF applies its pool.
int pool_count(const TorchModule& sppf);
// Whether an SPPF is one that YOLOv5 and Ultralytics before 8.4 can run: three pools, and no shortcut.
bool is_original_sppf(const TorchModule& sppf);
int upsampling_factor(const TorchModule& upsample, const Graph& graph);

}  // namespace yolamp::models
