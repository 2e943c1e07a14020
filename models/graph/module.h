#pragma once

#include "models/graph/sppf_activation.h"
#include "models/ops/ops.h"

// From one row of a model YAML, [from, repeats, module, arguments], to its ops.
namespace yolamp::models {

// What the top of a model YAML says of all its rows.
struct ModelStyle {
  double depth = 1;
  double width = 1;
  int max_channels = kMaxChannels;
  int channel_multiple = 8;
  bool large = false;               // every C3k2 is made of C3 units
  bool ultralytics_schema = false;  // its Bottleneck has other arguments than YOLOv5's
  SppfActivations sppf_activations;
};

// One use of a module. Arguments are positional, and one that is absent, null or None takes its default.
struct ModuleCall {
  Scope scope;
  std::span<const Value> inputs;
  int repeats;
  const ModelStyle& style;

  // Null for one that takes its default.
  const Yaml* argument(size_t index) const;
  // The first argument, scaled by the model's width.
  int channels() const;
  // For a module that cannot change the number of channels.
  void require_same_channels() const;
  // A whole number from 1 to 64. `what` names it in an error.
  int size(size_t index, std::string_view what, int fallback) const;
  int groups(size_t index) const;
  double expansion(size_t index) const;
  bool flag(size_t index, bool fallback) const;
  bool is_flag(size_t index) const;
};

// This row both builds a module from a YAML and recognises it in a .pt file.
struct Module {
  std::string_view name;
  Value (*build)(const ModuleCall& call);
  size_t max_arguments;
  std::string_view parts;       // the Python classes that it holds and that are no modules of a YAML, between spaces
  bool repeats_inside = false;  // otherwise a repeated module becomes a chain of copies
  bool many_inputs = false;
  bool separable_head = false;  // a model that has it gets depthwise separable class towers by default
};

// Each is one file's table.
std::span<const Module> common_modules();
std::span<const Module> yolov9_modules();
std::span<const Module> yolov10_modules();
inline constexpr std::array kModuleTables{common_modules, yolov9_modules, yolov10_modules};

// Null if no module has that name. Heads have a table of their own.
const Module* find_module(std::string_view name);
// Whether a Python class of this name is a module or a head, or a part of one.
bool is_known_class(std::string_view name);

Value add_module(const Scope& scope, std::span<const Value> inputs, const ModelStyle& style);

// Takes "nn.SiLU()", "nn.ReLU()", "nn.LeakyReLU(0.1)" or "nn.Identity()".
kernels::Activation parse_activation(const Yaml& value);

}  // namespace yolamp::models
