// Bounds on expressions, and the comparisons that they decide.
#include <algorithm>
#include <array>

#include "core/arithmetic.hpp"
#include "inference/polynomial.hpp"

namespace tinfer {
namespace {

using WideInt = __int128;

constexpr int64_t kNoLowerBound = Range{}.low;
constexpr int64_t kNoUpperBound = Range{}.high;

int64_t saturate_bound(WideInt value) {
  return static_cast<int64_t>(std::clamp<WideInt>(value, kNoLowerBound, kNoUpperBound));
}

/// An upper bound as a factor. A missing one is just past int64, so that its products saturate whatever their sign.
WideInt upper_factor(Range range) { return WideInt{range.high} + (range.high == kNoUpperBound ? 1 : 0); }

/// Finds lower bounds that see how terms depend on each other, as in `H - H//2`. It replaces one atom at a time,
/// outermost first, by what bounds it in terms of its operands, until plain intervals are exact.
class BoundSearch {
 public:
  int64_t lower_bound(const Dim& dim) {
    const int64_t plain = DimAlgebra::interval(dim).low;
    const Atom* atom = next_atom(dim);
    if (atom == nullptr || --steps_left_ < 0) return plain;
    if (const std::optional<int64_t> bound = by_common_factor(dim)) return std::max(plain, *bound);
    return std::max(plain, eliminate(*atom, factor_out(dim, *atom)));
  }

 private:
  /// The largest function, or else a symbol in a product. Null if intervals lose nothing.
  static const Atom* next_atom(const Dim& dim) {
    const auto terms = DimAlgebra::terms(dim);
    if (terms.size() < 2) return nullptr;
    const Atom* largest = terms[0].factors.size() > 1 ? terms[0].factors[0].get() : nullptr;
    for (const Summand& term : terms) {
      for (const AtomPtr& factor : term.factors) {
        if (factor->size > (largest != nullptr ? largest->size : 1)) largest = factor.get();
      }
    }
    return largest;
  }

  /// Keeps `N*H - N*(H//2)` together as a product, where rounding the inner bound to an integer still helps.
  std::optional<int64_t> by_common_factor(const Dim& dim) {
    for (const AtomPtr& factor : DimAlgebra::terms(dim)[0].factors) {
      const auto [cofactor, rest] = factor_out(dim, *factor);
      if (factor->range.low < 0 || !rest.is_constant()) continue;
      const Range product = multiply_intervals(factor->range, {.low = lower_bound(cofactor)});
      return add_intervals(product, DimAlgebra::interval(rest)).low;
    }
    return std::nullopt;
  }

  int64_t eliminate(const Atom& atom, const LinearForm& form) {
    const Range slope = DimAlgebra::interval(form.cofactor);
    const bool rising = slope.low >= 0;
    const bool falling = slope.high <= 0;
    if (atom.kind != Atom::Kind::symbol && atom.kind != Atom::Kind::floor_div) {
      const bool is_max = atom.kind == Atom::Kind::max || (atom.kind == Atom::Kind::broadcast && atom.range.low >= 1);
      return by_cases(atom, form, is_max ? rising : atom.kind == Atom::Kind::min && falling);
    }
    if (!rising && !falling) return kNoLowerBound;
    if (atom.kind == Atom::Kind::floor_div && atom.operands[1].is_constant()) {
      // k * (a//k) lies between a - (k-1) and a.
      const int64_t k = *atom.operands[1].constant();
      const int64_t scaled = lower_bound(form.cofactor * (atom.operands[0] - (rising ? k - 1 : 0)) + form.rest * k);
      return scaled == kNoLowerBound ? kNoLowerBound : ceil_div(scaled, k);
    }
    if (atom.kind == Atom::Kind::floor_div && falling && atom.range.low >= 0) return at(atom.operands[0], form);
    const int64_t end = rising ? atom.range.low : atom.range.high;
    return end == kNoLowerBound || end == kNoUpperBound ? kNoLowerBound : at(end, form);
  }

  /// The atom equals one of its operands, so the worst case is a bound. If `each_is_bound`, so is the best.
  int64_t by_cases(const Atom& atom, const LinearForm& form, bool each_is_bound) {
    int64_t bound = each_is_bound ? kNoLowerBound : kNoUpperBound;
    for (const Dim& operand : atom.operands) {
      const int64_t candidate = at(operand, form);
      bound = each_is_bound ? std::max(bound, candidate) : std::min(bound, candidate);
    }
    return bound;
  }

  int64_t at(const Dim& value, const LinearForm& form) { return lower_bound(form.cofactor * value + form.rest); }

  int steps_left_ = 48;  // Cases multiply, so the search has to be cut off.
};

bool is_at_least(const Dim& dim, int64_t bound) {
  return DimAlgebra::interval(dim).low >= bound || BoundSearch().lower_bound(dim) >= bound;
}

/// Whether a short expression is zero both where one of its sizes is 0 and where it is not. Slices clamp their bounds
/// for the sake of an empty axis, and those clamps dissolve in either case.
bool is_zero_by_cases(const Dim& dim) {
  constexpr int kMaxSize = 16;
  if (DimAlgebra::size(dim) > kMaxSize) return false;
  std::optional<Symbol> size;
  for (const Summand& term : DimAlgebra::terms(dim)) {
    const Atom& atom = *term.factors.back();
    if (atom.kind != Atom::Kind::min && atom.kind != Atom::Kind::max) continue;
    atom.operands[0].for_each_symbol([&](const Symbol& symbol) {
      if (symbol.range.low == 0) size = symbol;
    });
  }
  if (!size) return false;
  size->range.low = 1;
  return std::ranges::all_of(std::array{Dim(0), Dim(*size)}, [&](const Dim& value) {
    return dim.substitute([&](const Symbol& symbol) { return symbol.id == size->id ? &value : nullptr; }).is(0);
  });
}

}  // namespace

Range add_intervals(Range a, Range b) {
  Range sum;
  if (a.low != kNoLowerBound && b.low != kNoLowerBound) sum.low = saturate_bound(WideInt{a.low} + b.low);
  if (a.high != kNoUpperBound && b.high != kNoUpperBound) sum.high = saturate_bound(WideInt{a.high} + b.high);
  return sum;
}

Range multiply_intervals(Range a, Range b) {
  const auto [low, high] = std::minmax(
      {WideInt{a.low} * b.low, a.low * upper_factor(b), upper_factor(a) * b.low, upper_factor(a) * upper_factor(b)});
  return {saturate_bound(low), saturate_bound(high)};
}

Range Dim::range() const {
  const Range plain = DimAlgebra::interval(*this);
  if (DimAlgebra::terms(*this).size() < 2) return plain;
  const int64_t negated = BoundSearch().lower_bound(-*this);
  return {.low = BoundSearch().lower_bound(*this), .high = std::min(plain.high, saturate_bound(-WideInt{negated}))};
}

std::optional<bool> decide_at_most(const Dim& a, const Dim& b) {
  if (!a.known() || !b.known()) return std::nullopt;
  // Apart from being quick, this settles comparisons with the extremes of int64, whose differences overflow.
  if (DimAlgebra::interval(a).high <= DimAlgebra::interval(b).low) return true;
  if (DimAlgebra::interval(a).low > DimAlgebra::interval(b).high) return false;
  const Dim margin = b - a;
  if (is_at_least(margin, 0)) return true;
  if (is_at_least(-margin, 1)) return false;
  return std::nullopt;
}

std::optional<bool> decide_equal(const Dim& a, const Dim& b) {
  if (!a.known() || !b.known()) return std::nullopt;
  if (a == b) return true;
  const std::optional<bool> at_most = decide_at_most(a, b);
  const std::optional<bool> at_least = decide_at_most(b, a);
  if (at_most == false || at_least == false) return false;
  if (at_most && at_least) return true;
  const Dim difference = a - b;
  const int64_t step = common_divisor(difference, 0);
  if (step > 1 && DimAlgebra::offset(difference) % step != 0) return false;
  return is_zero_by_cases(difference) ? std::optional(true) : std::nullopt;
}

}  // namespace tinfer
