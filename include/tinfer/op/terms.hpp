// The names by which a rule speaks of an operator's inputs and outputs: `x.dtype`, `x.rank`, `x.shape[1]`.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "tinfer/op/fact.hpp"

namespace tinfer {

/// One input or output of the node whose rules are running. An optional one that is absent has no fact.
struct Slot {
  Fact* fact = nullptr;
  std::string_view name;
  bool changed = false;
};

struct TINFER_API DTypeTerm {
  Slot* slot;

  std::optional<DType> get() const;
};

struct TINFER_API RankTerm {
  Slot* slot;
  int offset = 0;

  std::optional<int> get() const;
  RankTerm operator+(int amount) const { return {.slot = slot, .offset = offset + amount}; }
  RankTerm operator-(int amount) const { return *this + -amount; }
};

/// The size of one axis. It is a Dim for arithmetic, and `Rules::equal` can also fill it in.
struct TINFER_API DimTerm : Dim {
  Slot* slot;
  int64_t axis;
};

/// Known once the rank is; single sizes may still be unknown then.
struct TINFER_API ShapeTerm {
  Slot* slot;

  std::optional<Dims> get() const;
  /// A negative axis counts from the end. Throws if the rank is known and has no such axis.
  DimTerm operator[](int64_t axis) const;
};

/// The contents of a tensor, as `Dims`, `Ints` or a `Tensor`.
template <class T>
struct TINFER_API ContentTerm {
  Slot* slot;
  std::optional<T> fallback;

  std::optional<T> get() const;
  /// This term, standing for `value` if its input is absent.
  ContentTerm otherwise(T value) const { return {.slot = slot, .fallback = std::move(value)}; }
};

template <>
std::optional<Dims> ContentTerm<Dims>::get() const;
template <>
std::optional<Ints> ContentTerm<Ints>::get() const;
template <>
std::optional<Tensor> ContentTerm<Tensor>::get() const;

/// Rules about an absent input or output do nothing.
struct TINFER_API Term {
  explicit Term(Slot* slot) : dtype{slot}, rank{slot}, shape{slot}, slot(slot) {}

  /// Whether the input or output is present.
  explicit operator bool() const { return slot->fact != nullptr; }

  /// What is known so far. Use it for what is nice to know, and `Rules::given` for what a shape or check depends on.
  const Fact& fact() const;

  /// The elements as expressions. Known once their number is; single ones may still be unknown then.
  ContentTerm<Dims> elements() const { return {slot}; }
  /// The elements, known once each is an integer.
  ContentTerm<Ints> ints() const { return {slot}; }
  /// The whole tensor, known only if it is a constant, or during a run.
  ContentTerm<Tensor> tensor() const { return {slot}; }

  DTypeTerm dtype;
  RankTerm rank;
  ShapeTerm shape;
  Slot* slot;
};

}  // namespace tinfer
