// The small inputs that carry an operator's arguments: sizes, axes and positions.
#pragma once

#include <bitset>
#include <cstdint>

#include "core/error.hpp"
#include "tinfer/op/rules.hpp"

namespace tinfer {

using AxisSet = std::bitset<kMaxRank>;

/// Throws if an axis is out of range or given twice.
inline AxisSet to_axis_set(const Ints& axes, int rank) {
  AxisSet set;
  for (const int64_t axis : axes) set.set(normalize_axis(axis, rank));
  require(set.count() == axes.size(), "the axes {} name one twice", axes);
  return set;
}

/// An element of an int32 or int64 tensor.
inline int64_t integer_at(const Tensor& tensor, int64_t index) {
  return tensor.dtype() == DType::int32 ? tensor.data<int32_t>()[index] : tensor.data<int64_t>()[index];
}

/// The rules for an input that is a list of integers.
inline void expect_integer_list(Rules& r, Term list) {
  r.one_of(list.dtype, kIndices);
  r.equal(list.rank, 1);
}

/// The rule for an input that is one number, of any rank.
inline void expect_one_element(Rules& r, Term term) {
  r.given(term.shape, [&](const Dims& shape) {
    for (int axis = 0; axis < std::ssize(shape); ++axis) r.equal(term.shape[axis], 1);
  });
}

/// The rules for an input that is one position, axis or length.
inline void expect_one_integer(Rules& r, Term term) {
  r.one_of(term.dtype, kIndices);
  expect_one_element(r, term);
}

/// The axes 0 to `count - 1`.
inline Ints leading_axes(int64_t count) {
  Ints axes(count);
  for (int64_t axis = 0; axis < count; ++axis) axes[axis] = axis;
  return axes;
}

}  // namespace tinfer
