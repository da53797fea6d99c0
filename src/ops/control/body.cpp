#include "ops/control/body.hpp"

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "graph/evaluate.hpp"
#include "ops/shape/transpose.hpp"

namespace tinfer {
namespace {

/// `count` rows of a matrix, from `first` on.
Tensor rows_of(const Tensor& matrix, int64_t first, int64_t count) {
  const int64_t length = matrix.shape()[1];
  return Tensor::view(matrix.dtype(), {count, length}, matrix.raw() + first * length * size_of(matrix.dtype()));
}

void clear_rows(const Tensor& matrix, int64_t first, int64_t last) {
  if (first >= last || matrix.dtype() == DType::string) return;
  Tensor rows = rows_of(matrix, first, last - first);
  std::memset(rows.raw(), 0, rows.bytes());
}

/// With no item to go by, the output has the sizes that analysis found, and 0 for any others.
Tensor stack_of_nothing(const Context& c, int output, const Shape& leading, int64_t axis) {
  const Fact& fact = c.output_fact(output);
  require(fact.dtype != DType::undefined, "there are no trips, and the dtype of output {} is not known", output);
  if (fact.rank() < leading.rank()) return Tensor::zeros(fact.dtype, leading);
  Shape shape;
  for (const Dim& size : fact.shape.value()) shape.push_back(size.known() ? std::max<int64_t>(c.evaluate(size), 0) : 0);
  std::ranges::copy(leading, shape.begin() + normalize_axis(axis, shape.rank()));
  return Tensor::zeros(fact.dtype, shape);
}

Tensor move_first_axis(const Tensor& tensor, int axis, ThreadPool& pool) {
  if (axis == 0) return tensor;
  Ints perm;
  for (int other = 1; other < tensor.rank(); ++other) perm.push_back(other);
  perm.insert(perm.begin() + axis, 0);
  return evaluate(Transpose(perm), {tensor}, pool);
}

}  // namespace

Facts input_facts(Rules& r, int first) {
  require(first >= 0 && first <= r.input_count(), "needs {} inputs, but has {}", first, r.input_count());
  Facts facts;
  for (int index = first; index < r.input_count(); ++index) {
    require(static_cast<bool>(r.input(index)), "input {} is missing", index);
    facts.push_back(r.input(index).fact());
  }
  return facts;
}

std::vector<Value> input_values(const Context& c, int first) {
  std::vector<Value> values;
  values.reserve(c.input_count());
  for (int index = first; index < c.input_count(); ++index) values.push_back(c.value(index));
  return values;
}

std::optional<Facts> infer_body(Rules& r, int subgraph, const Facts& inputs, int count) {
  std::optional<Facts> outputs = r.subgraph(subgraph, inputs);
  if (outputs) require(outputs->size() == count, "its subgraph has {} outputs, expected {}", outputs->size(), count);
  return outputs;
}

std::optional<Facts> infer_loop(Rules& r, Facts inputs, const Carried& carried, int output_count, const Dim& trips) {
  const std::span<Fact> states = std::span(inputs).subspan(carried.first_input, carried.count);
  for (Fact& state : states) state = either(state, state);
  std::optional<Facts> outputs;
  // Each round only forgets detail, so this ends.
  for (bool widened = true; widened;) {
    outputs = infer_body(r, 0, inputs, output_count);
    widened = false;
    for (int index = 0; outputs && index < carried.count; ++index) {
      Fact state = either(states[index], (*outputs)[carried.first_output + index]);
      widened = widened || state != states[index];
      states[index] = std::move(state);
    }
  }
  const bool runs = outputs && decide_at_most(1, trips) == true;
  for (int index = 0; index < carried.count; ++index) {
    const Fact& last = outputs ? (*outputs)[carried.first_output + index] : states[index];
    // An optional that the body fills is, by the standard's typing, no optional afterwards.
    states[index].optional = last.optional;
    r.matches(r.output(index), runs ? last : states[index]);
  }
  return outputs;
}

Fact slice_fact(const Fact& whole, int64_t axis) {
  Fact slice{.dtype = whole.dtype, .shape = whole.shape};
  if (slice.shape) slice.shape->erase(slice.shape->begin() + normalize_axis(axis, whole.rank()));
  return slice;
}

Fact stack_fact(const Fact& item, int64_t axis, const Dim& count) {
  Fact stack{.dtype = item.dtype, .shape = item.shape};
  if (stack.shape) stack.shape->insert(stack.shape->begin() + normalize_axis(axis, item.rank() + 1), count);
  return stack;
}

void TripStack::reserve(int64_t count, DType dtype) {
  const Tensor old = std::exchange(rows_, Tensor(dtype, {count, item_shape_.product()}));
  if (old.defined()) rows_of(rows_, 0, filled_).assign(rows_of(old, 0, filled_));
}

void TripStack::put(int64_t position, const Tensor& item) {
  if (!rows_.defined()) {
    item_shape_ = item.shape();
    reserve(std::max(expected_, position + 1), item.dtype());
  }
  require(item.dtype() == rows_.dtype() && item.shape() == item_shape_, "a scan output changes from {}{} to {}",
          rows_.dtype(), item_shape_, item);
  if (position >= rows_.shape()[0]) reserve(2 * position, item.dtype());
  clear_rows(rows_, filled_, position);
  filled_ = std::max(filled_, position + 1);
  rows_of(rows_, position, 1).assign(item);
}

void TripStack::finish(Context& c, int output, const Shape& leading, int64_t axis) {
  if (!rows_.defined()) return c.set_output(output, stack_of_nothing(c, output, leading, axis));
  if (rows_.shape()[0] != leading.product()) reserve(leading.product(), rows_.dtype());
  clear_rows(rows_, filled_, leading.product());
  Shape shape = leading;
  for (const int64_t size : item_shape_) shape.push_back(size);
  c.set_output(output, move_first_axis(rows_.reshaped(shape), normalize_axis(axis, shape.rank()), c.pool()));
}

}  // namespace tinfer
