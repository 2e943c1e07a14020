#include "kernels/device.h"
#include "models/export/export.h"
#include "tests/models/settled_model.h"
#include "tests/support/support.h"

namespace yolamp::testing {
namespace {

using namespace models;

// It is narrow, but so deep that rounding in fp32 alone changes its predictions by more than the usual limit.
constexpr std::string_view kDeepModel = R"(
nc: 3
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 90, Conv, [16, 3]]
  - [-1, 1, Conv, [16, 3, 2]]
head:
  - [[2, 3], 1, Detect, {}
)";

// The parameters are whether the head has anchors, and whether the file is in fp16.
class SensitiveExport : public ::testing::TestWithParam<std::tuple<bool, bool>> {
 protected:
  static bool anchors() { return std::get<0>(GetParam()); }

  ExportError write(const OnnxModel& file) const {
    return export_onnx(*cpu_, model_.graph, model_.weights.tensors, file, options_, folder_ / "model.onnx");
  }
  ::testing::AssertionResult is_refused(const OnnxModel& file, std::string_view cause) const {
    return fails_with([&] { write(file); }, ErrorKind::internal, {"not written", cause});
  }

  std::unique_ptr<Backend> cpu_ = kernels::open_cpu_backend(1);
  OnnxOptions options_{.input = InputSpec::square(64), .half = std::get<1>(GetParam())};
  Model model_ = settled_model(
      *cpu_,
      {"deep.yaml", fmt::format(kDeepModel, anchors() ? "[nc, anchors]]\nanchors: [[6, 9], [14, 22]]" : "[nc]]")},
      Pictures(options_.images()));
  TemporaryFolder folder_;
};

TEST_P(SensitiveExport, IsWrittenInFp32ThoughRoundingExceedsTheUsualLimit) {
  const OnnxModel file = onnx_detector(model_.graph, model_.weights, options_);
  if (options_.half) {
    EXPECT_TRUE(fails_with([&] { write(file); }, ErrorKind::device, {"need more than fp16"}));
    return;
  }
  const ExportError error = write(file);
  EXPECT_GT(error.largest(), kExportTolerance);
  EXPECT_GT(error.limit, error.largest());
  EXPECT_TRUE(std::filesystem::exists(folder_ / "model.onnx"));
}

TEST_P(SensitiveExport, RefusesOneWrongWeightInAnEarlyOrLateLayer) {
  for (const std::string layer :
       {"model.0.conv", "model.2.45.conv", "model.3.conv", anchors() ? "model.4.m.1" : "model.4.cv3.1.2"}) {
    OnnxModel file = onnx_detector(model_.graph, model_.weights, options_);
    file.constants.at(layer + ".weight").tensor.values[4] += options_.half ? 0.1F : 0.01F;
    EXPECT_TRUE(is_refused(file, layer));
  }
}

TEST_P(SensitiveExport, RefusesAWrongStride) {
  Graph wrong = model_.graph;
  for (const int node : wrong.head.outputs) wrong.nodes[node].stride *= 1.01;
  EXPECT_TRUE(is_refused(onnx_detector(wrong, model_.weights, options_), "its decoding differs"));
}

TEST_P(SensitiveExport, RefusesAWrongAnchorOrWeightInEitherFormat) {
  const std::string name = anchors() ? "model.4.anchors" : "model.4.cv2.0.2.bias";
  Weights wrong = model_.weights;
  wrong.tensors.at(name).values[0] *= 1.02F;
  EXPECT_TRUE(is_refused(onnx_detector(model_.graph, wrong, options_), anchors() ? "its decoding" : "cv2.0.2"));
  EXPECT_TRUE(contains(
      weights_error(*cpu_, model_.graph, model_.weights.tensors, wrong, options_.half, options_.images()).fault,
      {name}));
}

INSTANTIATE_TEST_SUITE_P(, SensitiveExport, ::testing::Combine(::testing::Bool(), ::testing::Bool()));

}  // namespace
}  // namespace yolamp::testing
