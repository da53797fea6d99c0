// Floor division in canonical form.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "core/arithmetic.hpp"
#include "inference/polynomial.hpp"

namespace tinfer {
namespace {

constexpr Range kNoBounds;

/// Bounds the steps of a long division, whose quotient could otherwise have any number of terms.
constexpr int kMaxQuotientTerms = 64;

std::optional<Summand> divide_term(const Summand& a, const Summand& b) {
  if (a.coefficient == kNoBounds.low || a.coefficient % b.coefficient != 0) return std::nullopt;
  if (!std::ranges::includes(a.factors, b.factors, atom_before)) return std::nullopt;
  Summand quotient{.coefficient = a.coefficient / b.coefficient};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors), atom_before);
  return quotient;
}

/// The largest term that divides every term of `a` and of `b`.
Dim common_term(const Dim& a, const Dim& b) {
  const int64_t divisor = std::gcd(common_divisor(a), common_divisor(b));
  Summand common{.coefficient = divisor, .factors = all_terms(b)[0].factors};
  for (const Dim& dim : {a, b}) {
    for (const Summand& term : all_terms(dim)) {
      std::vector<AtomPtr> shared;
      std::ranges::set_intersection(common.factors, term.factors, std::back_inserter(shared), atom_before);
      common.factors = std::move(shared);
    }
  }
  return to_dim(std::move(common));
}

/// The atom, if the term is a multiple of a division by an integer.
const Atom* as_division(const Summand& term) {
  const Atom& atom = *term.factors[0];
  const bool is_division = atom.kind == Atom::Kind::floor_div && atom.operands[1].is_constant();
  return is_division && term.factors.size() == 1 ? &atom : nullptr;
}

/// `a // k` as one division, if `a` has another as a summand: `(x + y//m) // k` is `(m*x + y) // (m*k)`.
Dim merge_inner_division(const Dim& a, int64_t k) {
  for (const Summand& term : DimAlgebra::terms(a)) {
    const Atom* inner = as_division(term);
    if (inner == nullptr || term.coefficient != 1) continue;
    const Dim& m = inner->operands[1];
    return floor_div((a - to_dim(term)) * m + inner->operands[0], m * k);
  }
  return {};
}

/// `a // k`, where k > 1, no coefficient of `a` is a multiple of k, and its constant is in [0, k).
Dim divide_remainder(const Dim& a, int64_t k) {
  if (a.is_constant()) return 0;
  if (const int64_t common = common_divisor(a, k); common > 1) {
    const int64_t offset = DimAlgebra::offset(a);
    return floor_div(exact_quotient(a - offset, common) + offset / common, k / common);
  }
  if (DimAlgebra::terms(a)[0].coefficient < 0) return -floor_div(k - 1 - a, k);

  Range range = a.range();
  if (range.low != kNoBounds.low) range.low = floor_div(range.low, k);
  if (range.high != kNoBounds.high) range.high = floor_div(range.high, k);
  if (range.low == range.high) return range.low;
  if (Dim merged = merge_inner_division(a, k); merged.known()) return merged;
  return make_atom(Atom::Kind::floor_div, {a, k}, range);
}

Dim divide_by_constant(const Dim& a, int64_t k) {
  const int64_t offset = DimAlgebra::offset(a);
  std::vector<Summand> whole{{.coefficient = floor_div(offset, k)}};
  std::vector<Summand> remainder{{.coefficient = offset % k + (offset % k < 0 ? k : 0)}};
  for (const Summand& term : DimAlgebra::terms(a)) {
    if (term.coefficient % k == 0) {
      whole.push_back({.coefficient = term.coefficient / k, .factors = term.factors});
    } else {
      remainder.push_back(term);
    }
  }
  return DimAlgebra::sum(std::move(whole)) + divide_remainder(DimAlgebra::sum(std::move(remainder)), k);
}

Dim divide_by_expression(const Dim& a, const Dim& b) {
  const int64_t content = common_divisor(b);
  if (const Dim quotient = exact_quotient(a, exact_quotient(b, content)); quotient.known()) {
    return floor_div(quotient, content);
  }
  if (const Dim common = common_term(a, b); !common.is(1)) {
    return floor_div(exact_quotient(a, common), exact_quotient(b, common));
  }
  const Range dividend = a.range();
  if (dividend.low >= 0 && decide_at_most(b, a) == false) return 0;
  const bool natural = dividend.low >= 0 && b.range().low >= 0;
  return make_atom(Atom::Kind::floor_div, {a, b}, natural ? Range{0, dividend.high} : kNoBounds);
}

/// A quick test of whether `other` could be the other half of `half`, or the whole.
bool may_complement(const Summand& half, const Summand& other) {
  const auto leading_factors = [](const Summand& term) {
    const Atom* division = as_division(term);
    return std::span(division != nullptr ? DimAlgebra::terms(division->operands[0])[0].factors : term.factors);
  };
  const auto same = [](const AtomPtr& a, const AtomPtr& b) { return compare(*a, *b) == 0; };
  return &half != &other && std::ranges::equal(leading_factors(half), leading_factors(other), same);
}

}  // namespace

Dim join_halves(const Dim& dim) {
  // Each attempt builds divisions, whose sums come back here: on a long expression that would take too long.
  constexpr int kMaxSize = 16;
  if (DimAlgebra::size(dim) > kMaxSize) return dim;
  const auto terms = DimAlgebra::terms(dim);
  for (const Summand& term : terms) {
    const Atom* half = as_division(term);
    if (half == nullptr || *half->operands[1].constant() % 2 != 0) continue;
    if (std::ranges::none_of(terms, [&](const Summand& other) { return may_complement(term, other); })) continue;
    // a//(2*k) + (a+k)//(2*k) == a//k
    const Dim& a = half->operands[0];
    const int64_t k = *half->operands[1].constant() / 2;
    const Dim whole = floor_div(a, k) * term.coefficient;
    const Dim other_half = -floor_div(a + k, 2 * k) * term.coefficient;
    if (!whole.known() || !other_half.known()) continue;
    std::vector<Summand> rewritten = all_terms(dim);
    rewritten.erase(rewritten.begin() + (&term - terms.data()));
    for (const Dim& part : {whole, other_half}) std::ranges::move(all_terms(part), std::back_inserter(rewritten));
    const Dim joined = DimAlgebra::sum(std::move(rewritten));
    if (joined.known() && DimAlgebra::terms(joined).size() < terms.size()) return join_halves(joined);
  }
  return dim;
}

Dim exact_quotient(const Dim& a, const Dim& b) {
  if (!b.known() || b.is(0)) return {};
  if (b.is(1)) return a;
  const Summand leading = all_terms(b)[0];
  Dim quotient = 0;
  Dim remainder = a;
  for (int step = 0; step < kMaxQuotientTerms && remainder.known(); ++step) {
    if (remainder.is(0)) return quotient;
    const std::optional<Summand> term = divide_term(all_terms(remainder)[0], leading);
    if (!term) break;
    const Dim part = to_dim(*term);
    quotient = quotient + part;
    remainder = remainder - part * b;
  }
  return {};
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (!a.known() || !b.known()) return {};
  const std::optional<int64_t> k = b.constant();
  if (!k) return divide_by_expression(a, b);
  if (*k == 0) return 0;
  if (*k == 1 || *k == -1) return a * b;
  if (a.is_constant()) return floor_div(*a.constant(), *k);
  return *k < 0 ? floor_div(-a, -b) : divide_by_constant(a, *k);
}

Dim operator%(const Dim& a, const Dim& b) { return a - b * floor_div(a, b); }

Dim ceil_div(const Dim& a, const Dim& b) { return -floor_div(-a, b); }

}  // namespace tinfer
