#include "tinfer/op/fact.hpp"

#include "core/error.hpp"
#include "inference/unfilled.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

std::optional<Dims> common_dims(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  if (!a || !b || a->size() != b->size()) return std::nullopt;
  Dims dims = *a;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] != (*b)[i]) dims[i] = Dim();
  }
  return dims;
}

// uint64 is left out because its upper half has no Dim.
bool holds_dims(DType dtype) { return (kIntegers | kBool).contains(dtype) && dtype != DType::uint64; }

}  // namespace

Fact Fact::of(const Value& value) {
  Fact fact;
  if (value.is_none()) {
    fact.optional = true;
  } else if (value.is_tensor()) {
    fact.set_constant(value.tensor());
  } else {
    fact.kind = value.kind();
  }
  if (value.kind() == Value::Kind::map) fact.dtype = value.map_values().dtype();
  if (value.kind() == Value::Kind::sequence) {
    const std::span<const Value> items = value.items();
    fact.length = static_cast<int64_t>(items.size());
    if (!items.empty() && items[0].is_tensor()) fact.dtype = items[0].tensor().dtype();
  }
  return fact;
}

Dim Fact::dim(int64_t axis) const {
  if (axis < 0) axis += rank();
  return shape && axis >= 0 && axis < rank() ? (*shape)[axis] : Dim();
}

std::optional<Shape> Fact::static_shape() const {
  if (!shape) return std::nullopt;
  Shape sizes;
  for (const Dim& size : *shape) {
    const auto value = size.constant();
    if (!value) return std::nullopt;
    sizes.push_back(*value);
  }
  return sizes;
}

std::optional<Ints> Fact::ints() const {
  if (constant.defined()) return constant.to_vector<int64_t>();
  return elements ? constants_of(*elements) : std::nullopt;
}

std::optional<double> Fact::scalar() const {
  if (constant.size() != 1 || !(kNumbers | kBool).contains(constant.dtype())) return std::nullopt;
  return constant.item<double>();
}

void Fact::set_constant(const Tensor& tensor) {
  constant = tensor;
  dtype = tensor.dtype();
  shape = Dims(tensor.shape().begin(), tensor.shape().end());
  if (tensor.size() <= kMaxSymbolicElements && holds_dims(dtype)) {
    const Tensor integers = tensor.cast(DType::int64);
    elements = Dims(integers.data<int64_t>(), integers.data<int64_t>() + integers.size());
  }
}

bool operator==(const Fact& a, const Fact& b) {
  return a.kind == b.kind && a.optional == b.optional && a.dtype == b.dtype && a.shape == b.shape &&
         a.length == b.length && a.elements == b.elements && a.constant.defined() == b.constant.defined() &&
         (a.elements || a.constant.raw() == b.constant.raw());
}

Fact either(const Fact& a, const Fact& b) {
  Fact fact{.kind = a.is_tensor() ? b.kind : a.kind,
            .optional = a.optional || b.optional,
            .dtype = a.dtype == b.dtype ? a.dtype : DType::undefined,
            .shape = common_dims(a.shape, b.shape),
            .length = a.length == b.length ? a.length : Dim()};
  // Anything holds of every item of an empty sequence.
  if (a.length.is(0) != b.length.is(0)) fact.shape = a.length.is(0) ? b.shape : a.shape;
  if (is_unfilled(a) && !b.length.is(0)) fact.shape = b.shape;
  if (is_unfilled(b) && !a.length.is(0)) fact.shape = a.shape;
  if (!is_unfilled(fact) && fact.static_shape()) fact.elements = common_dims(a.elements, b.elements);
  return fact;
}

std::optional<Ints> constants_of(const Dims& dims) {
  Ints values;
  values.reserve(dims.size());
  for (const Dim& dim : dims) {
    const auto value = dim.constant();
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

std::string describe_type(Value::Kind kind, bool optional, DType dtype, const std::optional<std::string>& shape) {
  const std::string_view prefix = optional ? "optional " : "";
  if (kind == Value::Kind::map) return format("{}map", prefix);
  return format("{}{}{}{}", prefix, kind == Value::Kind::sequence ? "sequence of " : "",
                dtype == DType::undefined ? "?" : to_string(dtype), shape.value_or("[...]"));
}

std::string to_string(const Fact& fact) {
  return describe_type(fact.kind, fact.optional, fact.dtype,
                       fact.shape ? std::optional(to_string(*fact.shape)) : std::nullopt);
}

}  // namespace tinfer
