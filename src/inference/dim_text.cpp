// Expressions as Python source.
#include <algorithm>

#include "core/error.hpp"
#include "inference/polynomial.hpp"

namespace tinfer {
namespace {

struct FactorText {
  std::string text;
  bool is_division = false;  // Then it needs brackets after a sign or in a product.
};

struct TermText {
  int64_t coefficient;
  std::vector<FactorText> factors;
};

FactorText division_text(const Atom& atom, std::string_view sign) {
  const auto operand = [](const Dim& dim) {
    const Atom* inner = as_atom(dim);
    const bool bare = inner != nullptr ? inner->kind != Atom::Kind::floor_div && inner->kind != Atom::Kind::broadcast
                                       : dim.is_constant();
    return format(bare ? "{}" : "({})", dim);
  };
  return {.text = format("{}{}{}", operand(atom.operands[0]), sign, operand(atom.operands[1])), .is_division = true};
}

FactorText atom_text(const Atom& atom) {
  if (atom.kind == Atom::Kind::symbol) return {atom.symbol.name};
  if (atom.kind == Atom::Kind::floor_div) return division_text(atom, "//");
  const std::string operands = join(atom.operands, ",");
  if (atom.kind == Atom::Kind::min) return {format("min({})", operands)};
  const bool zero_may_win = atom.kind == Atom::Kind::broadcast && atom.range.low < 1;
  return {format(zero_may_win ? "max({0})*min({0},1)" : "max({0})", operands)};
}

TermText term_text(const Summand& term) {
  TermText text{term.coefficient};
  for (const AtomPtr& factor : term.factors) text.factors.push_back(atom_text(*factor));
  return text;
}

/// Takes a multiple of `a - b*(a//b)` out of `dim`, to be written with `%`, if there is one.
std::optional<TermText> take_modulo(Dim& dim) {
  for (const Summand& term : DimAlgebra::terms(dim)) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind != Atom::Kind::floor_div) continue;
      const auto [cofactor, rest] = factor_out(dim, *atom);
      const Dim times = exact_quotient(-cofactor, atom->operands[1]);
      const Dim others = rest - times * atom->operands[0];
      if (!times.is_constant() || !others.known()) continue;
      if (DimAlgebra::terms(others).size() >= DimAlgebra::terms(rest).size()) continue;
      TermText modulo{*times.constant(), {division_text(*atom, "%")}};
      dim = others;
      return modulo;
    }
  }
  return std::nullopt;
}

void append_term(std::string& text, const TermText& term) {
  const bool negative = term.coefficient < 0;
  const bool after_unary_minus = negative && text.empty();
  if (negative || !text.empty()) text += negative ? '-' : '+';

  std::vector<std::string> parts;
  const std::string digits = std::to_string(term.coefficient).substr(negative ? 1 : 0);
  if (digits != "1" || term.factors.empty()) parts.push_back(digits);
  const bool alone = parts.empty() && term.factors.size() == 1 && !after_unary_minus;
  for (const FactorText& factor : term.factors)
    parts.push_back(format(factor.is_division && !alone ? "({})" : "{}", factor.text));
  text += join(parts, "*");
}

std::string sum_text(const Dim& dim) {
  std::vector<TermText> terms;
  Dim rest = dim;
  while (std::optional<TermText> modulo = take_modulo(rest)) terms.push_back(*std::move(modulo));
  for (const Summand& term : all_terms(rest)) terms.push_back(term_text(term));
  // Start with a positive term: 512-S rather than -S+512.
  const auto positive = std::ranges::find_if(terms, [](const TermText& term) { return term.coefficient > 0; });
  if (positive != terms.end()) std::rotate(terms.begin(), positive, positive + 1);

  std::string text;
  for (const TermText& term : terms) append_term(text, term);
  return text;
}

/// Takes a factor `k*atom + something` out of `dim`, if it has one and is more than that.
std::optional<Dim> take_factor(Dim& dim) {
  const auto terms = DimAlgebra::terms(dim);
  if (terms.empty() || terms[0].factors.size() < 2) return std::nullopt;
  for (const AtomPtr& atom : terms[0].factors) {
    const auto [cofactor, rest] = factor_out(dim, *atom);
    if (!cofactor.known() || !rest.known() || cofactor.is_constant()) continue;
    const Dim others = exact_quotient(cofactor, common_divisor(cofactor));
    Dim factor = to_dim({.coefficient = common_divisor(cofactor), .factors = {atom}}) + exact_quotient(rest, others);
    if (!factor.known()) continue;
    dim = others;
    return factor;
  }
  return std::nullopt;
}

/// As `3*N*(H-2)*(W-2)`: sizes multiply, and their product reads badly once it is multiplied out.
std::optional<std::string> product_text(Dim dim) {
  Dims factors;
  while (const std::optional<Dim> factor = take_factor(dim)) factors.push_back(*factor);
  if (factors.empty()) return std::nullopt;
  factors.push_back(dim);
  Dim plain = 1;
  std::vector<FactorText> sums;
  for (const Dim& factor : factors) {
    const bool is_sum = all_terms(factor).size() > 1;
    plain = plain * (is_sum ? common_divisor(factor) : factor);
    if (!is_sum) continue;
    const Dim sum = exact_quotient(factor, common_divisor(factor));
    if (!sum.known()) return std::nullopt;
    sums.push_back({format("({})", sum_text(sum))});
  }
  if (!plain.known() || plain.is(0)) return std::nullopt;
  TermText term = term_text(all_terms(plain)[0]);
  term.factors.insert(term.factors.end(), sums.begin(), sums.end());
  std::string text;
  append_term(text, term);
  return text;
}

}  // namespace

std::string to_string(const Dim& dim) {
  if (!dim.known()) return "?";
  if (dim.is_constant()) return std::to_string(*dim.constant());
  const bool is_sum = DimAlgebra::terms(dim).size() > 1;
  if (std::optional<std::string> product = is_sum ? product_text(dim) : std::nullopt) return *std::move(product);
  return sum_text(dim);
}

}  // namespace tinfer
