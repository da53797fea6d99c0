// The inside of a Dim, for the files that implement it: an integer plus a sorted sum of products of atoms.
#pragma once

#include <compare>
#include <memory>
#include <span>
#include <vector>

#include "tinfer/op/dim.hpp"

namespace tinfer {

/// What sums and products cannot take apart: a symbol, or a function that did not simplify.
struct Atom {
  enum class Kind : uint8_t { symbol, floor_div, min, max, broadcast };

  Kind kind = Kind::symbol;
  Symbol symbol;
  Dims operands;  ///< Sorted, except those of a division.
  Range range;
  int size = 1;  ///< The atoms in it, itself included.
};

using AtomPtr = std::shared_ptr<const Atom>;

struct Summand {
  int64_t coefficient = 1;
  std::vector<AtomPtr> factors;  ///< Sorted, and repeated for a power. None in a constant term.
};

struct Dim::Terms {
  std::vector<Summand> terms;  // Highest degree first.
  Range interval;
  int size = 0;
};

struct DimAlgebra {
  /// The canonical sum of terms in any order.
  static Dim sum(std::vector<Summand> terms);

  /// The terms that have factors.
  static std::span<const Summand> terms(const Dim& dim) {
    return dim.terms_ ? std::span(dim.terms_->terms) : std::span<const Summand>();
  }
  /// The constant term.
  static int64_t offset(const Dim& dim) { return dim.constant_; }
  /// Bounds by plain interval arithmetic: looser than `Dim::range`, but free.
  static Range interval(const Dim& dim) {
    if (dim.terms_) return dim.terms_->interval;
    return dim.known_ ? Range{dim.constant_, dim.constant_} : Range{};
  }
  static int size(const Dim& dim) { return dim.terms_ ? dim.terms_->size : 0; }
};

/// All terms, with the constant one last unless it is zero.
std::vector<Summand> all_terms(const Dim& dim);

Dim to_dim(Summand term);

/// The function `kind` of the operands, as it stands.
Dim make_atom(Atom::Kind kind, Dims operands, Range range);

/// The atom, if `dim` is one atom and nothing else.
const Atom* as_atom(const Dim& dim);

/// The canonical order. Symbols come first, by id, which is the order in which the model names them.
std::strong_ordering compare(const Atom& a, const Atom& b);
std::strong_ordering compare(const Dim& a, const Dim& b);
inline bool atom_before(const AtomPtr& a, const AtomPtr& b) { return compare(*a, *b) < 0; }

/// An expression as `cofactor * atom + rest`. The cofactor still has the atom if it came in a power.
struct LinearForm {
  Dim cofactor;
  Dim rest;
};
LinearForm factor_out(const Dim& dim, const Atom& atom);

/// The greatest common divisor of `start` and the coefficients of the terms that have factors, or 1 past int64.
int64_t common_divisor(const Dim& dim, int64_t start);
/// The largest integer that divides every term.
inline int64_t common_divisor(const Dim& dim) { return common_divisor(dim, DimAlgebra::offset(dim)); }

/// The polynomial `q` with `q * b == a`, or unknown.
Dim exact_quotient(const Dim& a, const Dim& b);

/// The same value, with the two halves of a number joined where that saves a term: `H - H//2` is `(H+1)//2`.
Dim join_halves(const Dim& dim);

Range add_intervals(Range a, Range b);
Range multiply_intervals(Range a, Range b);

}  // namespace tinfer
