#pragma once

#include <array>
#include <string>

namespace yolamp::testing {

// A model YAML with every block of YOLOv8 and later, whose step at 64 pixels takes a few milliseconds.
inline std::string tiny_anchor_free(bool end_to_end) {
  return std::string(end_to_end ? "end2end: true\nreg_max: 1" : "reg_max: 4") + R"(
nc: 2
scale: n
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, C2f, [16, true]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, SPPF, [32, 3, 3, true]]
  - [-1, 1, C2PSA, [32]]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 3], 1, Concat, [1]]
  - [-1, 1, C3k2, [16]]
  - [[9, 6], 1, Detect, [nc]]
)";
}

// The same with another head, such as "OBB, [nc, 1]".
inline std::string tiny_model_with(const std::string& head, bool end_to_end = false) {
  const std::string text = tiny_anchor_free(end_to_end);
  return text.substr(0, text.rfind("Detect")) + head + "]\n";
}

// YOLO26's heads have every loss of their task.
inline constexpr std::array kTinyTaskHeads{"OBB26, [nc, 1]", "Segment26, [nc, 8, 16]", "Pose26, [nc, [3, 3]]"};

// Names a test after its head.
inline constexpr auto kHeadName = [](const auto& test) {
  const std::string head = test.param;
  return head.substr(0, head.find(','));
};

}  // namespace yolamp::testing
