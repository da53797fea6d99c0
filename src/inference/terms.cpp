#include "tinfer/op/terms.hpp"

#include "core/error.hpp"

namespace tinfer {

std::optional<DType> DTypeTerm::get() const {
  if (slot->fact == nullptr || slot->fact->dtype == DType::undefined) return std::nullopt;
  return slot->fact->dtype;
}

std::optional<int> RankTerm::get() const {
  if (slot->fact == nullptr || !slot->fact->shape) return std::nullopt;
  return slot->fact->rank() + offset;
}

std::optional<Dims> ShapeTerm::get() const { return slot->fact != nullptr ? slot->fact->shape : std::nullopt; }

DimTerm ShapeTerm::operator[](int64_t axis) const {
  if (slot->fact == nullptr || !slot->fact->shape) return {Dim(), slot, axis};
  const int rank = slot->fact->rank();
  require(axis >= -rank && axis < rank, "'{}' has rank {}, so it has no axis {}", slot->name, rank, axis);
  if (axis < 0) axis += rank;
  return {slot->fact->dim(axis), slot, axis};
}

template <>
std::optional<Dims> ContentTerm<Dims>::get() const {
  if (slot->fact == nullptr) return fallback;
  const Fact& fact = *slot->fact;
  if (fact.elements) return fact.elements;
  if (const auto ints = fact.ints()) return Dims(ints->begin(), ints->end());
  const auto count = fact.shape ? product(*fact.shape).constant() : std::nullopt;
  if (count && *count <= kMaxSymbolicElements) return Dims(*count);
  return std::nullopt;
}

template <>
std::optional<Ints> ContentTerm<Ints>::get() const {
  if (slot->fact == nullptr) return fallback;
  return slot->fact->shape && product(*slot->fact->shape).is(0) ? Ints{} : slot->fact->ints();
}

template <>
std::optional<Tensor> ContentTerm<Tensor>::get() const {
  if (slot->fact == nullptr) return fallback;
  return slot->fact->constant.defined() ? std::optional(slot->fact->constant) : std::nullopt;
}

const Fact& Term::fact() const {
  static const Fact kNothing;
  return slot->fact != nullptr ? *slot->fact : kNothing;
}

}  // namespace tinfer
