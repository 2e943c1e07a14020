#include "kernels/bias.h"

#include "tests/kernels/ops/harness/op_test.h"

namespace yolamp::testing {
namespace {

using namespace kernels;

OP_SUITE(Bias, OpTest, each_target());

TEST_P(Bias, IsAddedToEveryPixel) {
  for (const Shape& shape : kShapes) {
    const Floats values = draw_with_non_finite(shape);
    const Floats bias = draw_floats(shape.c, -1, 1);
    const GuardedTensor map = tensor(shape, values, kMiddleSlice);
    const GuardedTensor device_bias = floats(bias);
    backend().run(op::AddBias{map.view(), device_bias.floats()});
    Expectation expected;
    for (size_t i = 0; i < values.size(); ++i) expected.push_back(Expected(values[i]) + bias[i % bias.size()]);
    EXPECT_TRUE(map.holds(expected)) << to_string(shape);
  }
}

TEST_P(Bias, GetsTheSumOfTheGradientOverThePixels) {
  for (const Shape& shape : {kShapes[0], kShapes[2], kShapes[4], Shape{2, 47, 53, 16}}) {
    const Floats values = draw(shape);
    const Floats before = draw_floats(shape.c, -1, 1);
    const GuardedTensor grad_output = tensor(shape, values, kLastSlice);
    const GuardedTensor grad_bias = floats(before);
    const GuardedTensor workspace = blank_floats(op::BiasGradient::kMaxStrips * shape.c);
    backend().run(op::BiasGradient{grad_output.view(), grad_bias.floats(), workspace.floats()});
    std::vector<Sum> sums(shape.c);
    for (size_t i = 0; i < values.size(); ++i) sums[i % sums.size()].add(values[i]);
    Expectation expected;
    for (int c = 0; c < shape.c; ++c) expected.push_back(sums[c].total() + before[c]);
    EXPECT_TRUE(grad_bias.holds(expected)) << to_string(shape);
  }
}

}  // namespace
}  // namespace yolamp::testing
