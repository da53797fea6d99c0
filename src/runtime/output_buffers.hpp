// Outputs in the caller's memory.
#pragma once

#include <span>

#include "runtime/plan.hpp"

namespace tinfer {

/// Whether it is a view of null: a tensor that stands only for its dtype and shape.
inline bool lacks_elements(const Value& value) {
  return value.is_tensor() && value.tensor().raw() == nullptr && value.tensor().size() > 0;
}

/// `buffers` has an entry for each output. Throws unless each that is not none is a tensor that fits what the plan
/// knows of its output and overlaps no input or other buffer.
void check_buffers(const Program& program, const Plan& plan, std::span<const Value> inputs,
                   std::span<const Value> buffers);

/// Points the registers that planned steps write the outputs to at the buffers.
void bind_buffers(const Program& program, const Plan& plan, std::span<const Value> buffers, std::span<Value> registers);

/// Copies the output at `index` to its buffer, unless it was computed there.
void fill_buffer(const Program& program, size_t index, const Value& output, const Value& buffer);

}  // namespace tinfer
