#include "graph/evaluate.hpp"

#include <algorithm>

#include "graph/operand_name.hpp"
#include "graph/text_size.hpp"
#include "inference/solver.hpp"

namespace tinfer {
namespace {

Facts infer_output_facts(const Op& op, std::span<const Value> values, std::span<const ValueId> inputs,
                         std::span<const ValueId> outputs, std::span<const std::string> names) {
  Facts facts(outputs.size() + inputs.size());
  std::vector<Slot> slots(facts.size());
  for (size_t index = 0; index < slots.size(); ++index) {
    const bool is_output = index < outputs.size();
    const ValueId id = is_output ? outputs[index] : inputs[index - outputs.size()];
    if (id == kNoValue) continue;
    if (!is_output) facts[index] = Fact::of(values[id]);
    slots[index] = {.fact = &facts[index], .name = operand_name(names.empty() ? "" : std::string_view(names[id]))};
  }
  Solver solver;
  Rules::Host host;
  Rules rules(solver, std::span(slots).subspan(outputs.size()), std::span(slots).first(outputs.size()), host);
  op.rules(rules);
  // A rule may speak of something that a later one establishes.
  if (rules.pending()) op.rules(rules);
  facts.resize(outputs.size());
  return facts;
}

bool is_empty_tensor(const Fact& fact) {
  if (!fact.is_tensor() || fact.dtype == DType::undefined || !fact.shape) return false;
  return std::ranges::all_of(*fact.shape, &Dim::is_constant) && product(*fact.shape).is(0);
}

}  // namespace

void evaluate_in_place(const Op& op, Environment& environment, std::span<Value> values, std::span<const ValueId> inputs,
                       std::span<const ValueId> outputs, std::span<const std::string> names) {
  const Facts facts = infer_output_facts(op, values, inputs, outputs, names);
  Context context(environment, values, inputs, outputs, facts);
  for (int index = 0; index < context.output_count(); ++index) {
    const auto shape = facts[index].static_shape();
    if (shape && values[outputs[index]].is_tensor()) context.allocate(index, *shape);
  }
  if (std::ranges::all_of(facts, is_empty_tensor)) {
    for (int index = 0; index < context.output_count(); ++index) context.output(index);
  } else if (const auto shape = facts[0].static_shape();
             shape && op.is_view() && outputs.size() == 1 && context.value(0).is_tensor()) {
    context.set_output(0, context.input(0).reshaped(*shape));
  } else {
    if (shape && facts[0].dtype == DType::string) {
      check_room_for_text(expected_text_bytes(values, inputs, Tensor::view(DType::string, *shape, nullptr).size()));
    }
    op.eval(context);
  }
}

std::vector<Value> evaluate(const Op& op, std::vector<Value> inputs, int output_count, ThreadPool& pool) {
  std::vector<Value> values(output_count);
  std::vector<ValueId> ids;
  ids.reserve(output_count + inputs.size());
  for (int index = 0; index < output_count; ++index) ids.push_back(index);
  for (Value& input : inputs) {
    ids.push_back(input.is_none() ? kNoValue : static_cast<ValueId>(values.size()));
    values.push_back(std::move(input));
  }
  Environment environment(pool);
  evaluate_in_place(op, environment, values, std::span(ids).subspan(output_count), std::span(ids).first(output_count));
  values.resize(output_count);
  return values;
}

Tensor evaluate(const Op& op, std::vector<Value> inputs, ThreadPool& pool) {
  return evaluate(op, std::move(inputs), 1, pool)[0].tensor();
}

Tensor evaluate(const Op& op, std::vector<Value> inputs) {
  ThreadPool pool;
  return evaluate(op, std::move(inputs), pool);
}

}  // namespace tinfer
