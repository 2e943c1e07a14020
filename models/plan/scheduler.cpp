#include "models/plan/scheduler.h"

#include <utility>

#include "models/ops/op.h"
#include "models/plan/execute.h"

namespace yolamp::models {
namespace {

constexpr StepType kAdd{"add", [](const StepCall& call) {
                          call.backend.run(op::Add{call.read(0), call.read(1), call.write(0)});
                        }};

}  // namespace

Scheduler::Scheduler(const ParameterLayout& layout, const ScheduleKey& key)
    : layout_(layout),
      shapes_(layout.graph().shapes({key.images.n, key.images.h, key.images.w, layout.image_channels()})),
      values_(shapes_.size()),
      schedule_{.key = key, .slots = {{key.images, DType::u8, Slot::Content::images}}} {}

Schedule Scheduler::build() && {
  const auto count = static_cast<int>(values_.size());
  const std::vector<bool> runs =
      is_training() ? std::vector(values_.size(), true) : graph().predicting_nodes(key().mode == Mode::validation);
  for (int index = 0; index < count; ++index) {
    if (runs[index]) prepare(index);
  }
  for (int index = 0; index < count; ++index) {
    if (runs[index]) forward(index);
  }
  graph().head.type->schedule(*this);
  schedule_.forward_steps = schedule_.steps.size();
  for (int index = count - 1; index > Graph::kImage; --index) {
    if (values_[index].wants_gradient && !values_[index].gradient.empty()) backward(index);
  }
  return std::move(schedule_);
}

void Scheduler::prepare(int index) {
  const Node& current = node(index);
  bool& wants_gradient = values_[index].wants_gradient;
  wants_gradient = !current.parameters.empty() && !layout_.is_frozen(index);
  for (const int source : current.inputs)
    wants_gradient = wants_gradient || (values_[source].wants_gradient && !current.detached);
  if (current.op->prepare != nullptr) current.op->prepare(*this, index);
}

void Scheduler::forward(int index) {
  if (node(index).op->forward != nullptr) node(index).op->forward(*this, index);
  for (const View copy : values_[index].copies) emit_add(index, values_[index].home, {}, copy);
}

void Scheduler::backward(int index) {
  std::vector<View>& parts = values_[index].gradient;
  while (parts.size() > node(index).op->gradient_parts) {
    const View last = parts.back();
    parts.pop_back();
    emit_add(index, parts.back(), last, parts.back());
  }
  node(index).op->backward(*this, index);
}

View Scheduler::new_slot(const Slot& slot) {
  schedule_.slots.push_back(slot);
  return {static_cast<int>(schedule_.slots.size()) - 1, 0, slot.shape.c};
}

View Scheduler::input(int node, size_t index) const {
  const std::vector<int>& inputs = graph().nodes[node].inputs;
  return index < inputs.size() ? values_[inputs[index]].home : View{};
}

View Scheduler::output(int node, View in_place) {
  View& home = values_[node].home;
  if (!values_[node].must_be_packed) home = take_copy(node);
  if (!home) home = in_place ? in_place : new_like(node);
  return home;
}

View Scheduler::take_copy(int node) {
  std::vector<View>& copies = values_[node].copies;
  if (copies.empty()) return {};
  const View copy = copies.back();
  copies.pop_back();
  return copy;
}

View Scheduler::gradient(int node, size_t part) const {
  const std::vector<View>& parts = values_[node].gradient;
  return part < parts.size() ? parts[part] : View{};
}

void Scheduler::recompute(int node) {
  const OpType& type = *graph().nodes[node].op;
  if (key().recompute && type.recompute != nullptr && !std::exchange(values_[node].recomputed, true))
    type.recompute(*this, node);
}

Step& Scheduler::emit(const StepType& type, int node, std::vector<View> reads, std::vector<View> writes) {
  schedule_.steps.push_back({&type, node, std::move(reads), std::move(writes)});
  return schedule_.steps.back();
}

void Scheduler::emit_add(int node, View first, View second, View output) {
  emit(kAdd, node, {first, second}, {output});
}

void Scheduler::offer_fusion() {
  const int last = static_cast<int>(schedule_.steps.size()) - 1;
  Step& reader = schedule_.steps[last];
  Step& writer = schedule_.steps[last - 1];
  if (!writer.convolution || writer.writes[0] != reader.reads[0]) return;
  writer.writes.push_back(reader.writes[0]);
  writer.partner = last;
  reader.partner = last - 1;
}

Schedule make_schedule(const ParameterLayout& layout, const ScheduleKey& key) { return Scheduler(layout, key).build(); }

}  // namespace yolamp::models
