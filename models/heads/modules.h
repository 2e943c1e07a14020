#pragma once

#include "models/graph/architecture.h"
#include "models/graph/module.h"

// From the last row of a model YAML to its head.
namespace yolamp::models {

// The row of a head, with what it may take from the rest of the YAML.
struct HeadCall {
  Scope scope;
  std::span<const Value> inputs;
  const Yaml& root;
  const GraphOptions& options;
  const ModelStyle& style;
  bool separable;  // the default of `separable_head`, which follows from the model's other modules
};

struct HeadModule {
  std::string_view name;
  void (*build)(const HeadCall& call);
  std::string_view parts;  // as in Module
  TaskKind task = TaskKind::detect;
  size_t most_arguments = 2;
  std::string_view arguments;  // for a message
};

std::span<const HeadModule> head_modules();
// Null if no head has that name.
const HeadModule* find_head_module(std::string_view name);

void add_head(const HeadModule& module, const HeadCall& call);

// A head's arguments tell whether a model YAML is in Ultralytics' schema or in YOLOv5's.
bool is_ultralytics_schema(const Yaml& head_row);

}  // namespace yolamp::models
