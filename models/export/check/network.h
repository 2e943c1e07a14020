#pragma once

#include "models/plan/runner.h"

// Runs networks on the CPU for the export's checks, and gives access to the values inside them.
namespace yolamp::models {

// The most images that a check runs at once.
constexpr int kCheckedImages = 2;

// Overlapping rectangles with a little grain. Pure noise would drive a trained network far from its usual range.
struct Pictures {
  explicit Pictures(const Shape& images);

  Input input() const { return {shape, pixels, {}, {}}; }

  Shape shape;
  std::vector<uint8_t> pixels;
};

struct Predictions {
  HostTensor rows;        // (batch, rows, values): each is as Head::row_width() describes, and then has its extras
  HostTensor prototypes;  // NCHW, or empty
};

// A graph with its weights in place.
class Network {
 public:
  // Is called for each node that has a step, as soon as its value is made. That step reads and writes host memory.
  using Visitor = std::function<void(const StepCall& call)>;

  // `graph` must outlive this.
  Network(Backend& backend, const Graph& graph, const NamedTensors& tensors);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network() = default;

  const Graph& graph() const { return layout_.graph(); }
  void run(const Input& input, const Visitor& visit = {}, DType precision = DType::f32);
  Predictions predict(const Pictures& pictures, const Visitor& visit = {});

 private:
  Backend& backend_;
  ParameterLayout layout_;
  Parameters parameters_;
  Runner runner_;
};

// The value that a step has made, as NCHW without padding.
HostTensor value_made_by(const StepCall& call);
// Makes the later steps read `value` in its place. The step must be in fp32.
void replace_value(const StepCall& call, const HostTensor& value);

}  // namespace yolamp::models
