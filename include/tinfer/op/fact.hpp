// What is known about a value before it exists.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tinfer/op/dim.hpp"
#include "tinfer/value.hpp"

namespace tinfer {

using Ints = std::vector<int64_t>;

/// The most elements that a tensor may have for its elements to be tracked as expressions.
inline constexpr int64_t kMaxSymbolicElements = 64;

/// Facts only ever gain detail. For a sequence, `dtype` and `shape` are what holds of every item.
struct TINFER_API Fact {
  Value::Kind kind = Value::Kind::tensor;
  bool optional = false;  ///< Whether the value may be absent at run time.
  DType dtype = DType::undefined;
  std::optional<Dims> shape;     ///< Empty while the rank is unknown. Any one size may be unknown too.
  Dim length;                    ///< The number of items in a sequence.
  std::optional<Dims> elements;  ///< The exact values of a small tensor of whole numbers, in row-major order.
  Tensor constant;               ///< The whole tensor, where it is known and at hand.

  /// All that there is to know about `value`.
  static Fact of(const Value& value);
  static Fact tensor(DType dtype, Dims shape) { return {.dtype = dtype, .shape = std::move(shape)}; }

  bool is_tensor() const { return kind == Value::Kind::tensor && !optional; }

  /// The rank, or -1 if it is unknown.
  int rank() const { return shape ? static_cast<int>(shape->size()) : -1; }

  /// The size of an axis, counted from the end if negative; unknown if there is no such axis.
  Dim dim(int64_t axis) const;

  /// The shape, if every size is an integer.
  std::optional<Shape> static_shape() const;

  /// The elements, if each is known to be an integer.
  std::optional<Ints> ints() const;

  /// The only element of a constant.
  std::optional<double> scalar() const;

  /// Records the whole tensor, and its elements if they are few and integers.
  void set_constant(const Tensor& tensor);
};

using Facts = std::vector<Fact>;

/// Whether both say the same. Constants whose elements are not tracked must share their memory.
TINFER_API bool operator==(const Fact& a, const Fact& b);

/// What holds of a value that may be either `a` or `b`, such as the result of two branches.
TINFER_API Fact either(const Fact& a, const Fact& b);

/// The integers, if each of `dims` is one.
TINFER_API std::optional<Ints> constants_of(const Dims& dims);

/// As "float32[N,3,?]" or "sequence of int64[...]".
TINFER_API std::string to_string(const Fact& fact);
std::string describe_type(Value::Kind kind, bool optional, DType dtype, const std::optional<std::string>& shape);

}  // namespace tinfer
