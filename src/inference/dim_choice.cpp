// Min, max and broadcast: the functions whose value is one of their operands.
#include <algorithm>

#include "inference/polynomial.hpp"

namespace tinfer {
namespace {

/// The operands of `kind(a, b)` with nested calls flattened, sorted, and without those that another one `covers`.
Dims needed_operands(Atom::Kind kind, const Dim& a, const Dim& b, bool (*covers)(const Dim&, const Dim&)) {
  Dims all;
  for (const Dim& dim : {a, b}) {
    const Atom* atom = as_atom(dim);
    if (atom != nullptr && atom->kind == kind) {
      all.insert(all.end(), atom->operands.begin(), atom->operands.end());
    } else {
      all.push_back(dim);
    }
  }
  std::ranges::sort(all, [](const Dim& x, const Dim& y) { return compare(x, y) < 0; });
  Dims needed;
  for (const Dim& candidate : all) {
    if (std::ranges::any_of(needed, [&](const Dim& kept) { return covers(kept, candidate); })) continue;
    std::erase_if(needed, [&](const Dim& kept) { return covers(candidate, kept); });
    needed.push_back(candidate);
  }
  return needed;
}

Dim make_choice(Atom::Kind kind, const Dim& a, const Dim& b, bool (*covers)(const Dim&, const Dim&)) {
  // Comparing many operands in pairs would take too long.
  constexpr size_t kMaxOperands = 16;

  if (!a.known() || !b.known()) return {};
  if (a == b) return a;
  Dims operands = needed_operands(kind, a, b, covers);
  if (operands.size() == 1) return operands[0];
  if (operands.size() > kMaxOperands) return {};

  Range least = operands[0].range();
  Range greatest = least;
  for (const Dim& operand : std::span(operands).subspan(1)) {
    const Range range = operand.range();
    least = {std::min(least.low, range.low), std::min(least.high, range.high)};
    greatest = {std::max(greatest.low, range.low), std::max(greatest.high, range.high)};
  }
  if (kind == Atom::Kind::broadcast && least.low < 1) greatest.low = least.low;
  return make_atom(kind, std::move(operands), kind == Atom::Kind::min ? least : greatest);
}

bool never_above(const Dim& a, const Dim& b) { return decide_at_most(a, b) == true; }
bool never_below(const Dim& a, const Dim& b) { return never_above(b, a); }
bool never_one(const Dim& dim) { return decide_equal(dim, 1) == false; }

/// Whether broadcasting `a` with `b` always gives `a`. The larger size wins, except that 0 wins over 1.
bool absorbs_in_broadcast(const Dim& a, const Dim& b) {
  if (decide_equal(a, b) == true || never_one(a)) return true;
  if (never_one(b) || !never_above(b, a)) return false;
  const bool zero_only_together = never_above(a, b * kMaxSymbolValue);
  return zero_only_together || never_above(1, b);
}

/// Something simpler that is zero exactly where `dim`, a sum of terms that are never negative, is. Else `dim` itself.
Dim with_same_zeros(const Dim& dim) {
  constexpr size_t kMaxTerms = 4;
  const auto terms = DimAlgebra::terms(dim);
  if (DimAlgebra::offset(dim) != 0 || terms.size() < 2 || terms.size() > kMaxTerms) return dim;
  const auto is_natural = [](const Summand& term) { return DimAlgebra::interval(to_dim(term)).low >= 0; };
  if (!std::ranges::all_of(terms, is_natural)) return dim;
  for (const Summand& term : terms) {
    const Dim rest = dim - to_dim(term);
    if (never_above(to_dim(term), rest * kMaxSymbolValue)) return with_same_zeros(rest);
  }
  return dim;
}

}  // namespace

Dim min(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::min(*a.constant(), *b.constant());
  // The length of a slice of one item only tells whether there are any.
  return make_choice(Atom::Kind::min, b.is(1) ? with_same_zeros(a) : a, a.is(1) ? with_same_zeros(b) : b, never_above);
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::max(*a.constant(), *b.constant());
  return make_choice(Atom::Kind::max, a, b, never_below);
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  return make_choice(Atom::Kind::broadcast, a, b, absorbs_in_broadcast);
}

}  // namespace tinfer
