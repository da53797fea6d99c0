#include "tinfer/op/context.hpp"

#include <algorithm>

#include "core/convert.hpp"
#include "core/error.hpp"
#include "core/memory.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

bool is_half_tensor(const Value& value) { return value.is_tensor() && kHalfFloats.contains(value.tensor().dtype()); }

}  // namespace

void Environment::run_subgraph(int index, std::span<const Value> /*inputs*/, std::vector<Value>& /*outputs*/) {
  fail("subgraph {} is missing", index);
}

const Value& Context::absent() {
  static const Value kAbsent;
  return kAbsent;
}

Value& Context::slot(int index) {
  require(has_output(index), "needs at least {} outputs, but has {}", index + 1, output_count());
  return values_[outputs_[index]];
}

Tensor& Context::output(int index) {
  Value& value = slot(index);
  if (value.is_tensor()) return value.tensor();
  const Fact& fact = output_facts_[index];
  require(fact.shape.has_value(), "the shape of output {} cannot be found from these inputs", index);
  const auto shape = fact.static_shape();
  // The rules have seen the real inputs, and arithmetic on sizes gives an unknown one if it overflows.
  if (!shape) {
    fail(ErrorCode::limit, "output {} is {}: a size is too large for 64 bits, or the operator has no rule for it",
         index, fact);
  }
  return allocate(index, *shape);
}

Tensor& Context::allocate(int index, const Shape& shape) {
  Value& value = slot(index);
  if (value.is_none()) {
    const DType dtype = output_facts_[index].dtype;
    require(dtype != DType::undefined, "the dtype of output {} cannot be found from these inputs", index);
    value = environment_.make_tensor(dtype, shape);
  }
  require(value.tensor().shape() == shape, "output {} has the shape {}, but the nodes that use it need {}", index,
          shape, value.tensor().shape());
  return value.tensor();
}

void Context::set_output(int index, const Value& value) {
  if (slot(index).is_none()) {
    slot(index) = value.retained();
  } else {
    allocate(index, value.tensor().shape()).assign(value.tensor());
  }
}

void Context::widened(FunctionRef<void(Context&)> body) {
  const auto is_half = [&](ValueId id) { return id != kNoValue && is_half_tensor(values_[id]); };
  const auto will_be_half = [](const Fact& fact) { return kHalfFloats.contains(fact.dtype); };
  if (std::ranges::none_of(inputs_, is_half) && std::ranges::none_of(outputs_, is_half) &&
      std::ranges::none_of(output_facts_, will_be_half)) {
    return body(*this);
  }

  std::vector<Value> values(outputs_.size());
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Facts facts;
  for (int index = 0; index < output_count(); ++index) {
    outputs.push_back(index);
    facts.push_back(slot(index).is_none() ? output_facts_[index] : Fact::of(slot(index)));
    if (will_be_half(facts.back())) facts.back().dtype = DType::float32;
  }
  for (int index = 0; index < input_count(); ++index) {
    inputs.push_back(has_input(index) ? static_cast<ValueId>(values.size()) : kNoValue);
    values.push_back(is_half_tensor(value(index)) ? input(index).cast(DType::float32) : value(index));
  }
  Context wide(environment_, values, inputs, outputs, facts);
  body(wide);
  for (int index = 0; index < output_count(); ++index) {
    if (values[index].is_none()) continue;
    const Tensor& result = values[index].tensor();
    Tensor& narrow = allocate(index, result.shape());
    convert(result.dtype(), result.raw(), narrow.dtype(), narrow.raw(), result.size());
  }
}

}  // namespace tinfer
