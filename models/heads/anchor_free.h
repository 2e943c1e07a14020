#pragma once

#include <array>

#include "kernels/math/extras.h"
#include "models/graph/builder.h"

// Ultralytics' head: each cell predicts the distances to a box's four sides, and the classes. Other tasks add
// to it through a TaskHead.
namespace yolamp::models {

// The names of an end-to-end head's one-to-one branch are those of its one-to-many branch, after this prefix.
constexpr std::string_view kOneToOnePrefix = "one2one_";

struct TaskHead;
struct AssignedBranch;  // models/heads/anchor_free_steps.h

struct AnchorFreeOptions {
  int bins = 16;            // of each side's distance: `reg_max`
  bool separable = false;   // the class towers use depthwise separable convolutions
  bool end_to_end = false;  // adds a one-to-one branch, which predicts while the first one only trains the backbone
  std::array<int, 2> class_channels{};  // the width of each branch's class towers; 0 for the usual one

  const TaskHead* task = nullptr;  // null for plain detection
  kernels::Extras extras;
  int prototype_width = 0;  // of the layers that make the masks' prototypes
};

// The nodes of one branch's logits, by level.
struct HeadBranch {
  std::vector<int> boxes, scores, extras;
  std::vector<int> auxiliary;  // those that only a training loss reads

  // Each level's boxes, scores and any extras, in turn.
  std::vector<int> logits() const;
};

struct AnchorFreeAttributes {
  AnchorFreeOptions options;
  std::vector<HeadBranch> branches;  // the one-to-many branch is first
  size_t predicting = 0;
  int auxiliary = -1;  // a node that the branches share, and that only a training loss reads

  const HeadBranch& predicting_branch() const { return branches[predicting]; }
};

const AnchorFreeAttributes& attributes_of(const Head& head);

// Where the towers of one branch are added.
struct BranchScope {
  const Scope& scope;
  std::span<const Value> inputs;
  const AnchorFreeOptions& options;
  bool one_to_one;

  int finest_channels() const { return scope.channels(inputs[0]); }
  // The branch's module of that name, such as "cv2", at one level.
  Scope part(const std::string& name, int level) const;
  // Two 3x3 stages on the level's input.
  Value stages(const std::string& name, int level, int width, bool separable = false) const;
  // Those, and then the logits, whose node it returns.
  int tower(const std::string& name, int level, int width, int outputs, bool separable = false) const;
};

// The usual towers for a task's extras.
void add_extra_towers(const BranchScope& branch, HeadBranch& nodes);

// What a task adds to the head. Each task's file fills in one of these.
struct TaskHead {
  void (*add_towers)(const BranchScope& branch, HeadBranch& nodes) = add_extra_towers;
  // Adds what the branches share, and fills in what the graph's Head says of the task.
  void (*complete)(const Scope& scope, std::span<const Value> inputs, AnchorFreeAttributes& attributes) = nullptr;
  // Optional: emits the losses that follow the boxes' and the classes'.
  void (*schedule_losses)(Scheduler& plan, const AssignedBranch& branch) = nullptr;
};

// The angle is part of an oriented box, so that task has no loss of its own.
inline constexpr TaskHead kOrientedHead{
    .complete = [](const Scope& scope, std::span<const Value> /*inputs*/, AnchorFreeAttributes& /*attributes*/) {
      ++scope.graph.head.loss_terms;
    }};

// `scope.graph.head` has its name and classes already.
void add_anchor_free_head(const Scope& scope, std::span<const Value> inputs, const AnchorFreeOptions& options);

// The width of the class towers, given the channels of the head's first input.
int usual_class_channels(int finest_channels, int classes);

// Whether the parameter of this name belongs to a class tower, in either branch. Other heads have none.
bool is_in_class_branch(const Head& head, std::string_view parameter);
// Whether it is one that the same model for plain detection would not have.
bool serves_task_alone(const Head& head, std::string_view parameter);

// Makes an end-to-end head predict from its one-to-many branch, as a head that needs NMS. The model keeps both branches
// and trains as before. Any other head is left as it is.
void use_one_to_many_branch(Graph& graph);

}  // namespace yolamp::models
