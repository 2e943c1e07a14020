#pragma once

#include <string>
#include <vector>

#include "kernels/convolution.h"
#include "kernels/math/activation.h"
#include "kernels/math/anchor_head.h"

namespace yolamp {

constexpr float kNormEpsilon = 1e-3F;
constexpr float kNormMomentum = 0.03F;

// A value's channels as the runs that were concatenated. In memory each run is padded with zeros to kChannelAlignment.
struct Channels {
  std::vector<int> runs;

  int count() const;
  int padded_count() const;
  // Where each channel lies in memory.
  std::vector<int> positions() const;
};

enum class ParameterRole { conv_weight, norm_weight, bias, running_mean, running_variance };

struct Parameter {
  std::string name;  // PyTorch's
  ParameterRole role;
  int node;

  bool is_statistic() const { return role == ParameterRole::running_mean || role == ParameterRole::running_variance; }
};

enum class NodeKind { image, convolution, norm_act, concat, max_pool, upsample };

// An op, and the one value that it makes.
struct Node {
  NodeKind kind = NodeKind::image;
  std::string name;         // "model.2.cv1.conv"
  int layer = -1;           // the row of the model YAML
  std::vector<int> inputs;  // earlier nodes; a norm_act's second one is a residual
  Channels channels;
  double stride = 1;  // image pixels per pixel of this value

  ConvGeometry geometry;  // convolution; max_pool uses the kernel
  Activation activation;  // norm_act
  int factor = 1;         // upsample
  // Indices of parameters, or -1.
  int weight = -1, bias = -1, running_mean = -1, running_variance = -1;
};

struct DetectHead {
  std::string name;         // "model.24"
  std::vector<int> levels;  // the nodes of the logits
  int classes = 0;
  int anchors_per_level = 0;
  std::vector<AnchorSize> anchors;   // that the YAML gives, level by level, in pixels
  bool anchors_are_guessed = false;  // the YAML gave only their number

  std::string anchors_name() const { return name + ".anchors"; }
};

// A network as a list of ops in the order that they run. It knows no batch size, precision or device.
struct Graph {
  std::string name;
  std::vector<Node> nodes;  // the first is the image
  std::vector<Parameter> parameters;
  std::vector<int> layer_outputs;  // the node that ends each row of the YAML but the last
  DetectHead head;

  int layers() const { return static_cast<int>(layer_outputs.size()) + 1; }
  // What image sizes must be a multiple of.
  int max_stride() const;
  // In PyTorch's layout, without padding.
  std::vector<int64_t> shape_of(const Parameter& parameter) const;
  // Those that are learned.
  int64_t parameter_count() const;

  // In memory, on a backend that wants `image_channels`.
  int padded_channels(int node, int image_channels) const;
  ConvGeometry padded_geometry(int node) const;
  // Of every node, for `images` with their padded channel count. A usage error if the sizes do not fit together.
  std::vector<Shape> shapes(const Shape& images) const;
};

}  // namespace yolamp
