// Symbolic integers, for sizes and for the values that shape arithmetic computes.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tinfer/export.h"
#include "tinfer/op/function_ref.hpp"

namespace tinfer {

/// A closed interval. The extremes of int64_t stand for no bound.
struct Range {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();
};

/// The largest size that a symbol stands for. It lets `min(N, INT_MAX)`, the usual "to the end", simplify to N.
inline constexpr int64_t kMaxSymbolValue = std::numeric_limits<int32_t>::max();

/// An unknown size. Two symbols are the same if their ids are.
struct Symbol {
  int id = 0;
  std::string name;
  Range range{.low = 0, .high = kMaxSymbolValue};
};

/// An integer, an expression over symbols, or unknown. Expressions are kept in a canonical form, so that those equal
/// by the usual identities compare equal. Arithmetic on an unknown, or past int64 or the size cap, gives an unknown.
class TINFER_API Dim {
 public:
  /// Unknown.
  Dim() = default;
  Dim(int64_t value) : constant_(value), known_(true) {}
  explicit Dim(Symbol symbol);

  bool known() const { return known_; }
  bool is_constant() const { return known_ && !terms_; }
  /// Whether this is the integer `value`.
  bool is(int64_t value) const { return is_constant() && constant_ == value; }
  std::optional<int64_t> constant() const { return is_constant() ? std::optional(constant_) : std::nullopt; }

  /// The symbol, if this is one symbol and nothing else.
  const Symbol* as_symbol() const;
  void for_each_symbol(FunctionRef<void(const Symbol&)> visit) const;

  /// Bounds that hold for all values of the symbols. They need not be tight.
  Range range() const;

  /// The value, given that of each symbol by its id. It does not allocate, and throws on overflow.
  int64_t evaluate(std::span<const int64_t> symbol_values) const;

  /// This with each symbol replaced, unless `replacement` returns null for it. It is cheap if nothing is replaced.
  Dim substitute(FunctionRef<const Dim*(const Symbol&)> replacement) const;

  /// The value of `symbol` that makes this zero, if this is linear in it and the division is exact; else unknown.
  Dim solve_for(const Symbol& symbol) const;

  /// Whether both are the same expression, or both unknown. `false` does not mean that the values differ.
  friend TINFER_API bool operator==(const Dim& a, const Dim& b);

 private:
  struct Terms;
  friend struct DimAlgebra;

  int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;  // Null for an integer, which so costs no allocation.
  bool known_ = false;
};

using Dims = std::vector<Dim>;

TINFER_API Dim operator+(const Dim& a, const Dim& b);
TINFER_API Dim operator-(const Dim& a, const Dim& b);
TINFER_API Dim operator-(const Dim& a);
TINFER_API Dim operator*(const Dim& a, const Dim& b);
/// Python's `//` and `%`, except that `a // 0` is 0.
TINFER_API Dim floor_div(const Dim& a, const Dim& b);
TINFER_API Dim operator%(const Dim& a, const Dim& b);
TINFER_API Dim ceil_div(const Dim& a, const Dim& b);
TINFER_API Dim min(const Dim& a, const Dim& b);
TINFER_API Dim max(const Dim& a, const Dim& b);

/// The size that NumPy's broadcasting gives, provided that `a` and `b` are equal or one of them is 1.
TINFER_API Dim broadcast(const Dim& a, const Dim& b);

TINFER_API Dim product(std::span<const Dim> dims);

/// The truth of `a <= b` or `a == b`, if it is the same for all values of the symbols.
TINFER_API std::optional<bool> decide_at_most(const Dim& a, const Dim& b);
TINFER_API std::optional<bool> decide_equal(const Dim& a, const Dim& b);

/// A Python expression with `+ - * // % min max`, or "?".
TINFER_API std::string to_string(const Dim& dim);

}  // namespace tinfer
