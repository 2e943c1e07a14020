#include "models/export/check/evaluate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "common/error.h"
#include "kernels/half.h"

namespace yolamp::models {
namespace {

struct Call {
  const OnnxIndex& file;
  const OnnxNode& node;
  std::vector<const HostTensor*> inputs;

  const HostTensor& input(size_t i) const {
    expect(i < inputs.size(), node, "have more inputs");
    return *inputs[i];
  }
  void need(bool condition) const { expect(condition, node, "fit the shapes of its inputs"); }
};

int64_t product(Integers::const_iterator begin, Integers::const_iterator end) {
  return std::accumulate(begin, end, int64_t{1}, std::multiplies());
}
int64_t size_from(const Integers& shape, int64_t axis) { return product(shape.begin() + axis, shape.end()); }

Integers strides_of(const Integers& shape) {
  Integers strides(shape.size());
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) strides[axis] = size_from(shape, axis + 1);
  return strides;
}

// A packed copy of the view of `x` that has this shape and these strides.
HostTensor copy_view(const HostTensor& x, const Integers& shape, const Integers& strides, int64_t offset = 0) {
  HostTensor y{shape, std::vector<float>(size_from(shape, 0))};
  Integers index(shape.size());
  for (float& value : y.values) {
    value = x.values[offset];
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return y;
}

HostTensor broadcast(const Call& call, const HostTensor& x, const Integers& shape) {
  Integers own = x.shape;
  own.insert(own.begin(), shape.size() - own.size(), 1);
  Integers strides = strides_of(own);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    call.need(own[axis] == 1 || own[axis] == shape[axis]);
    if (own[axis] == 1) strides[axis] = 0;
  }
  return copy_view(x, shape, strides);
}

template <class Combine>
HostTensor arithmetic(const Call& call) {
  Integers shape = call.input(0).shape;
  Integers other = call.input(1).shape;
  if (shape.size() < other.size()) std::swap(shape, other);
  const std::span<int64_t> last_axes = std::span(shape).last(other.size());
  std::ranges::transform(last_axes, other, last_axes.begin(), std::ranges::max);
  HostTensor y = broadcast(call, call.input(0), shape);
  std::ranges::transform(y.values, broadcast(call, call.input(1), shape).values, y.values.begin(), Combine());
  return y;
}

HostTensor reshape(const Call& call) {
  HostTensor y{call.file.integers(call.node, 1), call.input(0).values};
  for (size_t axis = 0; axis < std::min(y.shape.size(), call.input(0).shape.size()); ++axis) {
    if (y.shape[axis] == 0) y.shape[axis] = call.input(0).shape[axis];
  }
  const int64_t given = size_from(y.shape, 0);
  if (given < 0) std::ranges::replace(y.shape, -1, std::ssize(y.values) / -given);
  call.need(size_from(y.shape, 0) == std::ssize(y.values) && std::ranges::min(y.shape) > 0);
  return y;
}

HostTensor transpose(const Call& call) {
  const HostTensor& x = call.input(0);
  const auto& order = attribute_of<Integers>(call.node, "perm");
  Integers shape(x.shape.size());
  std::iota(shape.begin(), shape.end(), 0);
  call.need(std::ranges::is_permutation(order, shape));
  Integers strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = x.shape[order[axis]];
    strides[axis] = size_from(x.shape, order[axis] + 1);
  }
  return copy_view(x, shape, strides);
}

HostTensor slice(const Call& call) {
  const HostTensor& x = call.input(0);
  const auto [axis, begin, end] = call.file.range_of(call.node);
  call.need(axis < std::ssize(x.shape) && end <= x.shape[axis]);
  Integers shape = x.shape;
  shape[axis] = end - begin;
  return copy_view(x, shape, strides_of(x.shape), begin * size_from(x.shape, axis + 1));
}

HostTensor concat(const Call& call) {
  const int64_t axis = attribute_of<int64_t>(call.node, "axis");
  HostTensor y{call.input(0).shape, {}};
  call.need(axis >= 0 && axis < std::ssize(y.shape));
  y.shape[axis] = 0;
  for (const HostTensor* x : call.inputs) {
    call.need(x->shape.size() == y.shape.size());
    Integers others = x->shape;
    others[axis] = y.shape[axis];
    call.need(others == y.shape);
    y.shape[axis] += x->shape[axis];
  }
  for (int64_t outer = 0; outer < product(y.shape.begin(), y.shape.begin() + axis); ++outer) {
    for (const HostTensor* x : call.inputs) {
      const int64_t size = size_from(x->shape, axis);
      y.values.insert(y.values.end(), x->values.begin() + outer * size, x->values.begin() + (outer + 1) * size);
    }
  }
  return y;
}

template <float (*kFunction)(float)>
HostTensor elementwise(const Call& call) {
  HostTensor y = call.input(0);
  for (float& value : y.values) value = kFunction(value);
  return y;
}

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

HostTensor softmax(const Call& call) {
  HostTensor y = call.input(0);
  expect(attribute_of<int64_t>(call.node, "axis") + 1 == std::ssize(y.shape), call.node, "be over the last axis");
  for (size_t start = 0; start < y.values.size(); start += y.shape.back()) {
    const std::span<float> row = std::span(y.values).subspan(start, y.shape.back());
    const float largest = std::ranges::max(row);
    for (float& value : row) value = std::exp(value - largest);
    const float sum = std::accumulate(row.begin(), row.end(), 0.F);
    for (float& value : row) value /= sum;
  }
  return y;
}

HostTensor matrix_product(const Call& call) {
  const HostTensor& x = call.input(0);
  const HostTensor& matrix = call.input(1);
  call.need(matrix.shape.size() == 2 && x.shape.size() >= 2 && x.shape.back() == matrix.shape[0]);
  const int64_t depth = matrix.shape[0];
  const int64_t width = matrix.shape[1];
  HostTensor y{x.shape, std::vector<float>(x.values.size() / depth * width)};
  y.shape.back() = width;
  for (int64_t i = 0; i < std::ssize(x.values); ++i) {
    for (int64_t j = 0; j < width; ++j)
      y.values[i / depth * width + j] += x.values[i] * matrix.values[i % depth * width + j];
  }
  return y;
}

HostTensor cast(const Call& call) {
  const auto type = static_cast<OnnxType>(attribute_of<int64_t>(call.node, "to"));
  expect(type == OnnxType::f32 || type == OnnxType::f16, call.node, "cast to a float");
  HostTensor y = call.input(0);
  if (type == OnnxType::f32) return y;
  for (float& value : y.values) value = kernels::f16_to_float(kernels::float_to_f16(value));
  return y;
}

HostTensor shape(const Call& call) {
  const Integers& sizes = call.input(0).shape;
  return {{std::ssize(sizes)}, {sizes.begin(), sizes.end()}};
}

HostTensor gather(const Call& call) {
  const HostTensor& list = call.input(0);
  const Integers index = call.file.integers(call.node, 1);
  call.need(list.shape.size() == 1 && index.size() == 1 && index[0] >= 0 && index[0] < list.shape[0]);
  return {call.input(1).shape, {list.values[index[0]]}};
}

HostTensor range(const Call& call) {
  for (size_t i = 0; i < 3; ++i) call.need(call.input(i).shape.empty());
  const float start = call.input(0).values[0];
  const float step = call.input(2).values[0];
  call.need(step > 0 && start < call.input(1).values[0]);
  HostTensor y{{static_cast<int64_t>(std::ceil((call.input(1).values[0] - start) / step))}, {}};
  for (int64_t i = 0; i < y.shape[0]; ++i) y.values.push_back(start + static_cast<float>(i) * step);
  return y;
}

struct Op {
  std::string_view name;
  HostTensor (*run)(const Call&);
};

constexpr auto kOps = std::to_array<Op>({
    {"Add", arithmetic<std::plus<>>},
    {"Cast", cast},
    {"Concat", concat},
    {"Cos", elementwise<cosf>},
    {"Gather", gather},
    {"MatMul", matrix_product},
    {"Mul", arithmetic<std::multiplies<>>},
    {"Range", range},
    {"Reshape", reshape},
    {"Shape", shape},
    {"Sigmoid", elementwise<sigmoid>},
    {"Sin", elementwise<sinf>},
    {"Slice", slice},
    {"Softmax", softmax},
    {"Sub", arithmetic<std::minus<>>},
    {"Transpose", transpose},
});

}  // namespace

const HostTensor& evaluate(const OnnxIndex& file, const std::string& value, NamedTensors& known) {
  if (const auto found = known.find(value); found != known.end()) return found->second;
  const auto& constants = file.model().constants;
  if (const auto found = constants.find(value); found != constants.end()) return found->second.tensor;
  const OnnxNode* node = file.maker(value);
  require(node != nullptr, "an exported file makes its boxes of its logits");
  const auto* op = std::ranges::find(kOps, node->op, &Op::name);
  expect(op != kOps.end(), *node, "not lie between the logits and the boxes");
  Call call{file, *node, {}};
  for (const std::string& input : node->inputs) call.inputs.push_back(&evaluate(file, input, known));
  return known[value] = op->run(call);
}

}  // namespace yolamp::models
