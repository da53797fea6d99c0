#include "runtime/plan.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/place.hpp"
#include "graph/assumptions.hpp"
#include "runtime/arena_layout.hpp"

namespace tinfer {
namespace {

/// A tensor up to this size is given spare room if its size varies.
constexpr size_t kMaxRoundedBytes = size_t{64} << 10;

[[noreturn]] void reject_input(const Program& program, size_t index, const Value& value) {
  const ValueId id = program.inputs[index];
  fail("input '{}': expected {}, got {}", program.names[id], program.registers[id].fact, value);
}

std::string describe_symbols(const Condition& condition, std::span<const int64_t> values) {
  std::set<std::string> parts;
  const auto add = [&](const Symbol& symbol) { parts.insert(format("{} = {}", symbol.name, values[symbol.id])); };
  condition.left.for_each_symbol(add);
  condition.right.for_each_symbol(add);
  return join(parts, ", ");
}

Value without_elements(const Value& value) {
  if (value.is_tensor()) return Tensor::view(value.tensor().dtype(), value.tensor().shape(), nullptr);
  if (value.kind() == Value::Kind::map) return Value::map({}, {});
  return value.is_none() ? Value() : Value::sequence({});
}

Plan::Layout place_in_arena(const Program& program, const std::vector<size_t>& rooms) {
  std::vector<size_t> offsets(program.registers.size());
  ArenaLayout arena;
  std::vector<std::vector<ValueId>> ending(program.steps.size());
  for (size_t index = 0; index < program.steps.size(); ++index) {
    for (const ValueId id : program.steps[index].outputs) {
      const Program::Register& output = program.registers[id];
      if (output.storage != Program::Storage::arena) continue;
      offsets[id] = output.root == id ? arena.take(rooms[output.form]) : offsets[output.root];
      if (output.root == id) ending[output.last_step].push_back(id);
    }
    for (const ValueId id : ending[index]) arena.give_back(offsets[id], rooms[program.registers[id].form]);
  }
  return {.rooms = rooms, .offsets = std::move(offsets), .bytes = arena.size()};
}

}  // namespace

bool has_type(const Fact& fact, const Value& value) {
  if (value.is_none()) return fact.optional;
  // An input that declares no type at all takes any kind of value.
  if (value.kind() != fact.kind) return fact.dtype == DType::undefined && !fact.shape;
  if (!value.is_tensor()) return true;
  const Tensor& tensor = value.tensor();
  return (fact.dtype == DType::undefined || fact.dtype == tensor.dtype()) &&
         (!fact.shape || fact.rank() == tensor.rank());
}

Plan::Plan(const Program& program, std::span<const Value> inputs, const Plan* previous)
    : symbol_values(program.symbol_count, -1) {
  read_symbols(program, inputs);
  has_shapes = check_requirements(program);
  signature.reserve(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (has_shapes && !fits(program.registers[program.inputs[index]].fact, inputs[index])) {
      reject_input(program, index, inputs[index]);
    }
    signature.push_back(without_elements(inputs[index]));
  }
  if (has_shapes) lay_out(program, previous);
}

void Plan::read_symbols(const Program& program, std::span<const Value> inputs) {
  if (inputs.size() != program.inputs.size()) {
    std::vector<size_t> positions(program.inputs.size());
    std::iota(positions.begin(), positions.end(), 0);
    program.expect_inputs(positions, inputs.size());
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!has_type(program.registers[program.inputs[index]].fact, inputs[index])) {
      reject_input(program, index, inputs[index]);
    }
  }
  for (const auto& [symbol, input, axis] : program.symbol_sources) {
    const int64_t size = inputs[input].tensor().shape()[axis];
    const std::string& name = program.names[program.inputs[input]];
    if (size > kMaxSymbolValue) {
      fail(ErrorCode::limit, "input '{}': axis {} is over the limit of {}", name, axis, kMaxSymbolValue);
    }
    int64_t& value = symbol_values[symbol.id];
    require(value < 0 || value == size, "input '{}': axis {} of {} is {}, but an earlier axis has set {} to {}", name,
            axis, inputs[input], size, symbol.name, value);
    value = size;
  }
}

// Returns whether the inferred shapes are right.
bool Plan::check_requirements(const Program& program) const {
  const auto is_broken = [&](const Requirement& item) { return !item.condition.holds(symbol_values); };
  const auto end = program.requirements.end();
  const auto first = std::ranges::find_if(program.requirements, is_broken);
  if (first == end) return true;
  const auto unmet =
      std::find_if(first, end, [&](const Requirement& item) { return !item.assumed && is_broken(item); });
  // A requirement may rest on the assumptions before it, and says nothing if they gave wrong shapes.
  if (first->assumed && !program.assumptions->facts_hold(symbol_values)) return false;
  if (unmet == end) return true;
  const auto plain = std::ranges::find_if(program.plain_requirements, is_broken);
  const auto& [condition, origin, assumed] = plain != program.plain_requirements.end() ? *plain : *unmet;
  const std::string doubt = first->assumed ? format(
                                                 " (unless that is only because {} was taken to have {}: then "
                                                 "--no-optimize runs them)",
                                                 first->origin, first->condition)
                                           : "";
  fail("{} requires {}, but the inputs have {}{}", origin, condition, describe_symbols(condition, symbol_values),
       doubt);
}

bool Plan::fits(const Fact& fact, const Value& value) const {
  if (!has_type(fact, value)) return false;
  if (!value.is_tensor() || !fact.shape) return true;
  return std::ranges::equal(*fact.shape, value.tensor().shape(), [&](const Dim& dim, int64_t size) {
    return !dim.known() || dim.evaluate(symbol_values) == size;
  });
}

std::optional<Shape> Plan::shape_of(const Fact& fact) const {
  if (!has_shapes || !fact.is_tensor() || !fact.shape || !std::ranges::all_of(*fact.shape, &Dim::known)) return {};
  Shape shape;
  for (const Dim& dim : *fact.shape) shape.push_back(dim.evaluate(symbol_values));
  return shape;
}

void Plan::verify(const Program& program, ValueId id, const Value& value) const {
  const Fact& fact = program.registers[id].fact;
  if (has_shapes && !fits(fact, value)) {
    fail("'{}' is {}, but the nodes that use it need {}", program.names[id], value, fact);
  }
}

bool Plan::serves(std::span<const Value> inputs) const {
  return std::ranges::equal(signature, inputs, [](const Value& a, const Value& b) {
    return a.kind() == b.kind() &&
           (!a.is_tensor() || (a.tensor().dtype() == b.tensor().dtype() && a.tensor().shape() == b.tensor().shape()));
  });
}

void Plan::lay_out(const Program& program, const Plan* previous) {
  const Layout* before = previous != nullptr ? previous->layout.get() : nullptr;
  std::vector<size_t> rooms;
  rooms.reserve(program.forms.size());
  shapes.reserve(program.forms.size());
  for (const Program::Form& form : program.forms) {
    const Fact& fact = program.registers[form.example].fact;
    size_t bytes = 0;
    try {
      const Shape& shape = shapes.emplace_back(shape_of(fact).value());
      require(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }),
              "these inputs give its output the shape {}", shape);
      bytes = Tensor::view(fact.dtype, shape, nullptr).bytes();
      if (form.in_arena) check_limit(&Limits::tensor_bytes, bytes, "these inputs give it an output of {} bytes");
    } catch (const Error& error) {
      const Program::Step& step = program.steps[form.step];
      throw error.within(node_place(step.name, step.op->name()));
    }
    const bool varies = before != nullptr && before->rooms[rooms.size()] != bytes;
    const size_t room = varies && bytes <= kMaxRoundedBytes ? std::bit_ceil(bytes) : bytes;
    rooms.push_back(form.in_arena ? room : 0);
  }
  layout = before != nullptr && before->rooms == rooms ? previous->layout
                                                       : std::make_shared<const Layout>(place_in_arena(program, rooms));
}

}  // namespace tinfer
