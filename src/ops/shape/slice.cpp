#include "ops/shape/slice.hpp"

#include <algorithm>

#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

/// Beyond any axis. Exporters write "to the end" as an extreme of int64, on which arithmetic would overflow.
constexpr int64_t kFarPosition = int64_t{1} << 60;

/// The bounds of a position where no size is 0. They give `-S` and `S-1` a sign, which keeps the usual slices simple.
Range usual_range(const Dim& position) {
  Dim nonzero;
  const auto without_zero = [&](Symbol symbol) -> const Dim* {
    if (symbol.range.low > 0) return nullptr;
    symbol.range.low = 1;
    nonzero = Dim(std::move(symbol));
    return &nonzero;
  };
  return position.substitute(without_zero).range();
}

void assume_usual_sign(Rules& r, const Dim& position) {
  const Range range = usual_range(position);
  if (range.low >= 0) r.assume_at_most(0, position);
  if (range.high < 0) r.assume_at_most(position, -1);
}

Dim position_from_front(const Dim& position, const Dim& size) {
  if (const auto value = position.constant()) {
    if (*value >= kFarPosition) return size;
    if (*value <= -kFarPosition) return -1;
  }
  const Range range = usual_range(position);
  if (range.low >= 0) return position;
  const Dim is_negative = range.high < 0 ? 1 : min(max(-position, 0), 1);
  return position + is_negative * size;
}

Dim first_position(const Dim& start, const Dim& size, int64_t step) {
  const Dim first = max(position_from_front(start, size), 0);
  return step > 0 ? first : min(first, size - 1);
}

Dim slice_length(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  require(step != 0, "a step is 0");
  const Dim first = first_position(start, size, step);
  const Dim stop = step > 0 ? min(position_from_front(end, size), size) : max(position_from_front(end, size), -1);
  // In this form, the lengths of x[:3] and x[3:] add up to that of x.
  if (step == 1 && stop == size) return size - min(first, size);
  return max(ceil_div(stop - first, std::clamp(step, -kFarPosition, kFarPosition)), 0);
}

}  // namespace

void Slice::rules(Rules& r) const {
  const auto terms = r.inputs<5>(3);
  const auto [x, starts, ends, axes, steps] = terms;
  const Term y = r.output();
  r.equal(y.dtype, x.dtype);
  r.equal(y.rank, x.rank);
  for (const Term& list : std::span(terms).subspan(1)) {
    expect_integer_list(r, list);
    r.equal(list.shape[0], starts.shape[0]);
  }
  r.given(x.rank, starts.elements(), ends.elements(), [&](int rank, const Dims& from, const Dims& to) {
    r.given(axes.ints().otherwise(leading_axes(std::ssize(from))), [&](const Ints& list) {
      const AxisSet is_sliced = to_axis_set(list, rank);
      for (int axis = 0; axis < rank; ++axis) {
        if (!is_sliced[axis]) r.equal(y.shape[axis], x.shape[axis]);
      }
      r.given(steps.ints().otherwise(Ints(list.size(), 1)), [&](const Ints& step) {
        for (size_t i = 0; i < list.size(); ++i) {
          assume_usual_sign(r, from[i]);
          assume_usual_sign(r, to[i]);
          r.equal(y.shape[list[i]], slice_length(x.shape[list[i]], from[i], to[i], step[i]));
        }
      });
    });
  });
}

void Slice::eval(Context& c) const {
  const Tensor& x = c.input(0);
  const Tensor& starts = c.input(1);
  Tensor& y = c.output();
  auto from = kernels::Placement::dense(x.shape());
  for (int64_t i = 0; i < starts.size(); ++i) {
    const int axis = normalize_axis(c.has_input(3) ? integer_at(c.input(3), i) : i, x.rank());
    const int64_t step = c.has_input(4) ? integer_at(c.input(4), i) : 1;
    from = from.moved(axis, *first_position(integer_at(starts, i), x.shape()[axis], step).constant());
    if (y.shape()[axis] > 1) from.strides[axis] *= step;
  }
  kernels::copy(x, from, y, c.pool());
}

void register_slice(Registry& registry) { registry.add<Slice>("Slice"); }

}  // namespace tinfer
