// Sums and products in canonical form.
#include "inference/polynomial.hpp"
#include "core/limits.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace tinfer {
namespace {

/// Nobody can read a longer expression, and a model could make one grow without end.
bool is_too_long(size_t atoms) { return atoms > value_of(&Limits::expression_size); }

/// Whatever walks an expression recurses, so this bounds the stack that it takes.
constexpr int kMaxNesting = 24;

bool nests_deeper_than(const Atom& atom, int levels) {
  if (atom.size <= levels) return false;
  return levels == 0 || std::ranges::any_of(atom.operands, [&](const Dim& operand) {
           return std::ranges::any_of(DimAlgebra::terms(operand), [&](const Summand& term) {
             return std::ranges::any_of(term.factors,
                                        [&](const AtomPtr& f) { return nests_deeper_than(*f, levels - 1); });
           });
         });
}

/// Graded lexicographic order, which multiplication keeps: polynomial division relies on that.
std::strong_ordering compare_factors(const Summand& a, const Summand& b) {
  if (a.factors.size() != b.factors.size()) return b.factors.size() <=> a.factors.size();
  for (size_t i = 0; i < a.factors.size(); ++i) {
    if (const auto order = compare(*a.factors[i], *b.factors[i]); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

/// Sorts the terms, adds up like ones and drops zeros. Returns false on overflow.
bool collect_like_terms(std::vector<Summand>& terms) {
  std::ranges::sort(terms, [](const Summand& a, const Summand& b) { return compare_factors(a, b) < 0; });
  for (size_t i = 1; i < terms.size(); ++i) {
    if (compare_factors(terms[i - 1], terms[i]) != 0) continue;
    if (__builtin_add_overflow(terms[i - 1].coefficient, terms[i].coefficient, &terms[i].coefficient)) return false;
    terms[i - 1].coefficient = 0;
  }
  std::erase_if(terms, [](const Summand& term) { return term.coefficient == 0; });
  return true;
}

uint64_t magnitude_of(int64_t value) { return value < 0 ? -static_cast<uint64_t>(value) : value; }

}  // namespace

Dim DimAlgebra::sum(std::vector<Summand> terms) {
  if (!collect_like_terms(terms)) return {};
  Dim result = 0;
  if (!terms.empty() && terms.back().factors.empty()) {
    result = terms.back().coefficient;
    terms.pop_back();
  }
  if (terms.empty()) return result;

  Dim::Terms body{.terms = std::move(terms), .interval = interval(result)};
  for (const Summand& term : body.terms) {
    Range range{term.coefficient, term.coefficient};
    for (const AtomPtr& factor : term.factors) {
      range = multiply_intervals(range, factor->range);
      body.size += factor->size;
    }
    body.interval = add_intervals(body.interval, range);
  }
  if (is_too_long(body.size)) return {};
  result.terms_ = std::make_shared<const Dim::Terms>(std::move(body));
  return result;
}

std::vector<Summand> all_terms(const Dim& dim) {
  const auto terms = DimAlgebra::terms(dim);
  std::vector<Summand> all(terms.begin(), terms.end());
  if (DimAlgebra::offset(dim) != 0) all.push_back({.coefficient = DimAlgebra::offset(dim)});
  return all;
}

Dim to_dim(Summand term) { return DimAlgebra::sum({std::move(term)}); }

Dim make_atom(Atom::Kind kind, Dims operands, Range range) {
  Atom atom{.kind = kind, .operands = std::move(operands), .range = range};
  for (const Dim& operand : atom.operands) {
    if (!operand.known()) return {};
    atom.size += DimAlgebra::size(operand);
  }
  if (nests_deeper_than(atom, kMaxNesting)) return {};
  return to_dim({.factors = {std::make_shared<const Atom>(std::move(atom))}});
}

const Atom* as_atom(const Dim& dim) {
  const auto terms = DimAlgebra::terms(dim);
  if (terms.size() != 1 || DimAlgebra::offset(dim) != 0) return nullptr;
  return terms[0].coefficient == 1 && terms[0].factors.size() == 1 ? terms[0].factors[0].get() : nullptr;
}

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.kind == Atom::Kind::symbol) return a.symbol.id <=> b.symbol.id;
  return std::lexicographical_compare_three_way(a.operands.begin(), a.operands.end(), b.operands.begin(),
                                                b.operands.end(),
                                                [](const Dim& x, const Dim& y) { return compare(x, y); });
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  const auto left = DimAlgebra::terms(a);
  const auto right = DimAlgebra::terms(b);
  if (left.empty() != right.empty()) return left.empty() <=> right.empty();
  if (left.size() != right.size()) return left.size() <=> right.size();
  for (size_t i = 0; left.data() != right.data() && i < left.size(); ++i) {
    if (const auto order = compare_factors(left[i], right[i]); order != 0) return order;
    if (left[i].coefficient != right[i].coefficient) return left[i].coefficient <=> right[i].coefficient;
  }
  return DimAlgebra::offset(a) <=> DimAlgebra::offset(b);
}

LinearForm factor_out(const Dim& dim, const Atom& atom) {
  std::vector<Summand> with;
  std::vector<Summand> without;
  for (Summand& term : all_terms(dim)) {
    const auto found = std::ranges::find_if(term.factors, [&](const AtomPtr& f) { return compare(*f, atom) == 0; });
    const bool has_atom = found != term.factors.end();
    if (has_atom) term.factors.erase(found);
    (has_atom ? with : without).push_back(std::move(term));
  }
  return {.cofactor = DimAlgebra::sum(std::move(with)), .rest = DimAlgebra::sum(std::move(without))};
}

int64_t common_divisor(const Dim& dim, int64_t start) {
  uint64_t divisor = magnitude_of(start);
  for (const Summand& term : DimAlgebra::terms(dim)) divisor = std::gcd(divisor, magnitude_of(term.coefficient));
  return divisor > std::numeric_limits<int64_t>::max() ? 1 : static_cast<int64_t>(divisor);
}

bool operator==(const Dim& a, const Dim& b) { return a.known() == b.known() && compare(a, b) == 0; }

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.known() || !b.known()) return {};
  if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  if (a.is_constant() && b.is_constant()) {
    int64_t total = 0;
    return __builtin_add_overflow(*a.constant(), *b.constant(), &total) ? Dim() : total;
  }
  std::vector<Summand> terms = all_terms(a);
  std::ranges::move(all_terms(b), std::back_inserter(terms));
  return join_halves(DimAlgebra::sum(std::move(terms)));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (!a.known() || !b.known()) return {};
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  if (a.is_constant() && b.is_constant()) {
    int64_t total = 0;
    return __builtin_mul_overflow(*a.constant(), *b.constant(), &total) ? Dim() : total;
  }
  if (is_too_long(DimAlgebra::terms(a).size() * DimAlgebra::terms(b).size())) return {};
  const std::vector<Summand> right_terms = all_terms(b);
  std::vector<Summand> terms;
  for (const Summand& left : all_terms(a)) {
    for (const Summand& right : right_terms) {
      Summand& term = terms.emplace_back();
      if (__builtin_mul_overflow(left.coefficient, right.coefficient, &term.coefficient)) return {};
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), atom_before);
    }
  }
  return DimAlgebra::sum(std::move(terms));
}

Dim operator-(const Dim& a) { return a * -1; }

Dim operator-(const Dim& a, const Dim& b) { return a.known() && a == b ? 0 : a + -b; }

Dim product(std::span<const Dim> dims) { return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies()); }

}  // namespace tinfer
