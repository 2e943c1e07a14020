#include <cmath>

#include "common/random.h"
#include "kernels/device.h"
#include "models/export/int8/dequantize.h"
#include "models/export/int8/quantize.h"
#include "models/export/int8/simulation.h"
#include "models/export/onnx/detector.h"
#include "tests/models/settled_model.h"
#include "tests/support/support.h"

namespace yolamp::testing {
namespace {

using namespace models;

TEST(Int8Quantizer, RoundsHalvesToEvenAndClipsToItsLevels) {
  const Quantizer quantizer{0.5, 10};
  for (const auto& [x, expected] : std::vector<std::pair<float, float>>{
           {0, 0}, {0.3, 0.5}, {0.25, 0}, {0.75, 1}, {-1.25, -1}, {-100, -5}, {1e30, 122.5}})
    EXPECT_EQ(quantizer.round(x), expected) << x;
}

TEST(Int8Histogram, CoversTheValuesThatMatterAfterTheActivation) {
  Histogram histogram;
  Random random{1};
  for (int i = 0; i < 100'000; ++i) histogram.add(static_cast<float>(random.uniform(-30, 10)));
  const auto range = [&](kernels::Activation activation) {
    const Quantizer quantizer = histogram.best_quantizer(activation);
    return std::pair{quantizer.round(-1e6), quantizer.round(1e6)};
  };
  EXPECT_NEAR(range(kernels::Activation::identity()).first, -30, 1);
  EXPECT_NEAR(range({}).first, -6, 3);
  EXPECT_NEAR(range(kernels::Activation::leaky(0)).first, 0, 0.1);
  EXPECT_NEAR(range({}).second, 10, 0.3);
}

TEST(Int8Histogram, GivesAUsableScaleForAValueThatIsAlwaysZero) {
  Histogram histogram;
  histogram.add(0);
  EXPECT_TRUE(std::isnormal(1 / histogram.best_quantizer({}).scale));
}

// It has a residual, slices, padded channels, folded branches, pooling and a depthwise convolution.
constexpr std::string_view kQuantizedModel = R"(
nc: 3
channel_multiple: 2
backbone:
  - [-1, 1, Conv, [12, 3, 2]]
  - [-1, 1, C2f, [16, True]]
  - [-1, 1, ADown, [16]]
  - [-1, 1, C2fCIB, [16, True, True]]
head:
  - [[1, 3], 1, Detect, [nc, anchors]]
anchors: [[6, 9], [14, 22]]
)";

class Int8Model : public ::testing::Test {
 protected:
  OnnxModel floats() const {
    return onnx_detector(model_.graph, model_.weights, {.input = InputSpec::square(64), .opset = 13, .int8 = true});
  }
  OnnxModel integers() const {
    const OnnxModel model = floats();
    Calibrator calibrator(*cpu_, model);
    calibrator.add(pictures_.input());
    write_onnx(folder_ / "model.onnx", quantized(model, calibrator.finish()));
    return read_onnx(folder_ / "model.onnx");
  }
  // Of the file's predictions from the model's, in the mean over the boxes' centres, in pixels.
  double distance(const OnnxModel& file) const {
    const Model simulated = simulated_int8(file, model_);
    const HostTensor actual = Network(*cpu_, simulated.graph, simulated.weights.tensors).predict(pictures_).rows;
    const HostTensor expected = Network(*cpu_, model_.graph, model_.weights.tensors).predict(pictures_).rows;
    double sum = 0;
    for (size_t i = 0; i < expected.values.size(); i += expected.shape[2])
      sum += std::abs(actual.values.at(i) - expected.values[i]);
    return sum / static_cast<double>(expected.shape[0] * expected.shape[1]);
  }

  std::unique_ptr<Backend> cpu_ = kernels::open_cpu_backend(1);
  Pictures pictures_{{2, 64, 64, 3}};
  Model model_ = settled_model(*cpu_, {"small.yaml", std::string(kQuantizedModel)}, pictures_);
  TemporaryFolder folder_;
};

TEST_F(Int8Model, IsSimulatedWithEveryOneOfItsPairs) {
  const OnnxModel file = integers();
  const double usual = distance(file);
  EXPECT_GT(usual, 1e-4);
  EXPECT_LT(usual, 0.1);
  int pairs = 0;
  for (const OnnxNode& node : file.nodes) {
    if (node.op != "QuantizeLinear") continue;
    OnnxModel coarse = file;
    coarse.constants.at(node.inputs[1]).tensor.values[0] *= 1000;
    EXPECT_GT(distance(coarse), 1.2 * usual) << node.name;
    ++pairs;
  }
  EXPECT_GT(pairs, 20);
}

TEST_F(Int8Model, HasNoTwoWeightsThatSaturateSixteenBits) {
  int filters = 0;
  OnnxModel file = integers();
  for (const OnnxNode& node : file.nodes) {
    if (node.op != "Conv" || !file.constants.contains(node.inputs[2] + "_quantized")) continue;
    const std::string& name = node.inputs[1];
    OnnxConstant& constant = file.constants.at(name + "_quantized");
    const int64_t size = std::ssize(constant.tensor.values) / constant.tensor.shape[0];
    for (auto first = constant.tensor.values.begin(); first != constant.tensor.values.end(); first += size, ++filters) {
      std::sort(first, first + size);
      EXPECT_GE(255 * (first[0] + first[1]), -32768) << name;
      EXPECT_LE(255 * (first[size - 1] + first[size - 2]), 32767) << name;
    }
  }
  EXPECT_GT(filters, 100);
}

TEST_F(Int8Model, KeepsTheBiasOfAFilterWhoseWeightsAreZero) {
  model_.weights.tensors.at("model.1.cv1.bn.weight").values[0] = 0;
  model_.weights.tensors.at("model.1.cv1.bn.bias").values[0] = 2;
  EXPECT_NEAR(dequantized(integers()).model.constants.at("model.1.cv1.conv.bias").tensor.values[0], 2, 1e-5);
}

TEST_F(Int8Model, IsRefusedWithAWrongWeightOrDecodingConstant) {
  const OnnxModel correct = integers();
  EXPECT_NO_THROW(require_quantized_copy(correct, floats()));
  for (const std::string name : {"model.0.conv.weight_quantized", "model.0.conv.weight_scale", "/model.4/constant_4"}) {
    OnnxModel file = correct;
    file.constants.at(name).tensor.values[0] += 3;
    EXPECT_TRUE(fails_with([&] { require_quantized_copy(file, floats()); }, ErrorKind::internal)) << name;
  }
}

}  // namespace
}  // namespace yolamp::testing
