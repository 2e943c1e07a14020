#pragma once

#include <array>
#include <string_view>

namespace yolamp {

// What a model finds besides each object's class: a box, an oriented box, a box with a mask, or a box with keypoints.
enum class TaskKind { detect, obb, segment, pose };

struct TaskWords {
  std::string_view name;     // as in Ultralytics' commands and files
  std::string_view suffix;   // of a built-in model's name
  std::string_view results;  // for messages
};

inline constexpr std::array kTaskWords{
    TaskWords{"detect", "", "boxes"},
    TaskWords{"obb", "-obb", "oriented boxes"},
    TaskWords{"segment", "-seg", "instance masks"},
    TaskWords{"pose", "-pose", "keypoints"},
};

constexpr const TaskWords& words_for(TaskKind kind) { return kTaskWords.at(static_cast<size_t>(kind)); }

// The `kpt_shape` of a YAML.
struct KeypointShape {
  int count = 0;
  int values = 0;  // of each: x and y, and if there are three, its visibility

  bool operator==(const KeypointShape&) const = default;
};

// What a model's head needs of the labels.
struct TaskSpec {
  TaskKind kind = TaskKind::detect;
  KeypointShape keypoints;
  int mask_stride = 0;  // image pixels per pixel of a mask

  bool operator==(const TaskSpec&) const = default;
};

}  // namespace yolamp
