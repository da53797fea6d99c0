#include "runtime/output_buffers.hpp"

#include <algorithm>
#include <functional>

#include "core/error.hpp"

namespace tinfer {
namespace {

bool overlaps(const Tensor& buffer, const Value& value) {
  const auto overlaps_buffer = [&](const Value& item) { return overlaps(buffer, item); };
  switch (value.kind()) {
    case Value::Kind::none: return false;
    case Value::Kind::sequence: return std::ranges::any_of(value.items(), overlaps_buffer);
    case Value::Kind::map: return overlaps_buffer(value.map_keys()) || overlaps_buffer(value.map_values());
    case Value::Kind::tensor: break;
  }
  const Tensor& other = value.tensor();
  constexpr std::less<> kBefore;
  return buffer.size() > 0 && other.size() > 0 && kBefore(buffer.raw(), other.raw() + other.bytes()) &&
         kBefore(other.raw(), buffer.raw() + buffer.bytes());
}

[[noreturn]] void reject_buffer(const Program& program, size_t index, const std::string& output, const Value& buffer) {
  fail("output '{}' is {}, but its buffer is {}", program.output_names[index], output, buffer);
}

}  // namespace

void check_buffers(const Program& program, const Plan& plan, std::span<const Value> inputs,
                   std::span<const Value> buffers) {
  for (size_t index = 0; index < buffers.size(); ++index) {
    const Value& buffer = buffers[index];
    if (buffer.is_none()) continue;
    const std::string& name = program.output_names[index];
    const Fact& fact = program.registers[program.outputs[index]].fact;
    require(buffer.is_tensor(), "the buffer of output '{}' is a {}, expected a tensor or none", name, buffer);
    if (plan.has_shapes && !plan.fits(fact, buffer)) {
      const std::optional<Shape> shape = plan.shape_of(fact);
      reject_buffer(program, index, shape ? format("{}{}", fact.dtype, *shape) : to_string(fact), buffer);
    }
    const Tensor& tensor = buffer.tensor();
    require(!lacks_elements(buffer), "the buffer of output '{}' is null", name);
    for (size_t input = 0; input < inputs.size(); ++input) {
      require(!overlaps(tensor, inputs[input]), "the buffer of output '{}' overlaps input '{}'", name,
              program.names[program.inputs[input]]);
    }
    for (size_t earlier = 0; earlier < index; ++earlier) {
      require(!overlaps(tensor, buffers[earlier]), "the buffers of outputs '{}' and '{}' overlap",
              program.output_names[earlier], name);
    }
  }
}

void bind_buffers(const Program& program, const Plan& plan, std::span<const Value> buffers,
                  std::span<Value> registers) {
  if (!plan.has_shapes) return;
  for (size_t index = 0; index < buffers.size(); ++index) {
    // If the output is a view, such as a last Reshape, the operator before that can write to the buffer.
    const ValueId root = program.registers[program.outputs[index]].root;
    if (buffers[index].is_none() || !program.registers[root].planned || !registers[root].is_none()) continue;
    registers[root] = buffers[index].tensor().reshaped(plan.shapes[program.registers[root].form]);
  }
}

void fill_buffer(const Program& program, size_t index, const Value& output, const Value& buffer) {
  const Tensor& target = buffer.tensor();
  if (!output.is_tensor() || output.tensor().dtype() != target.dtype() || output.tensor().shape() != target.shape()) {
    reject_buffer(program, index, to_string(output), buffer);
  }
  if (output.tensor().raw() != target.raw()) Tensor(target).assign(output.tensor());
}

}  // namespace tinfer
