// The symbols of an expression: finding, evaluating and replacing them.
#include "tinfer/op/dim.hpp"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "inference/polynomial.hpp"

namespace tinfer {
namespace {

[[noreturn]] void reject_overflow(const Dim& dim) { fail(ErrorCode::limit, "the size {} is past 64 bits", dim); }

int64_t evaluate_atom(const Atom& atom, std::span<const int64_t> symbol_values) {
  if (atom.kind == Atom::Kind::symbol) {
    require(static_cast<size_t>(atom.symbol.id) < symbol_values.size(), "{} has no value", atom.symbol.name);
    return symbol_values[atom.symbol.id];
  }
  if (atom.kind == Atom::Kind::floor_div) {
    const int64_t a = atom.operands[0].evaluate(symbol_values);
    const int64_t b = atom.operands[1].evaluate(symbol_values);
    if (a == std::numeric_limits<int64_t>::min() && b == -1) reject_overflow(atom.operands[0]);
    return b == 0 ? 0 : floor_div(a, b);
  }
  int64_t least = std::numeric_limits<int64_t>::max();
  int64_t greatest = std::numeric_limits<int64_t>::min();
  for (const Dim& operand : atom.operands) {
    const int64_t value = operand.evaluate(symbol_values);
    least = std::min(least, value);
    greatest = std::max(greatest, value);
  }
  return atom.kind == Atom::Kind::min || (atom.kind == Atom::Kind::broadcast && least < 1) ? least : greatest;
}

Dim substitute_in_atom(const AtomPtr& atom, FunctionRef<const Dim*(const Symbol&)> replacement) {
  if (atom->kind == Atom::Kind::symbol) {
    const Dim* replaced = replacement(atom->symbol);
    return replaced != nullptr ? *replaced : to_dim({.factors = {atom}});
  }
  Dims operands;
  for (const Dim& operand : atom->operands) operands.push_back(operand.substitute(replacement));
  return std::accumulate(operands.begin() + 1, operands.end(), operands[0], [&](const Dim& a, const Dim& b) {
    switch (atom->kind) {
      case Atom::Kind::floor_div: return floor_div(a, b);
      case Atom::Kind::min: return min(a, b);
      case Atom::Kind::max: return max(a, b);
      default: return broadcast(a, b);
    }
  });
}

bool mentions_symbol(const Dim& dim, const Symbol& symbol) {
  bool found = false;
  dim.for_each_symbol([&](const Symbol& other) { found |= other.id == symbol.id; });
  return found;
}

}  // namespace

Dim::Dim(Symbol symbol) {
  const Range range = symbol.range;
  *this = to_dim({.factors = {std::make_shared<const Atom>(Atom{.symbol = std::move(symbol), .range = range})}});
}

const Symbol* Dim::as_symbol() const {
  const Atom* atom = as_atom(*this);
  return atom != nullptr && atom->kind == Atom::Kind::symbol ? &atom->symbol : nullptr;
}

void Dim::for_each_symbol(FunctionRef<void(const Symbol&)> visit) const {
  for (const Summand& term : DimAlgebra::terms(*this)) {
    for (const AtomPtr& factor : term.factors) {
      if (factor->kind == Atom::Kind::symbol) visit(factor->symbol);
      for (const Dim& operand : factor->operands) operand.for_each_symbol(visit);
    }
  }
}

int64_t Dim::evaluate(std::span<const int64_t> symbol_values) const {
  require(known_, "a size is unknown");
  int64_t total = constant_;
  for (const Summand& term : DimAlgebra::terms(*this)) {
    int64_t value = term.coefficient;
    for (const AtomPtr& factor : term.factors) {
      if (__builtin_mul_overflow(value, evaluate_atom(*factor, symbol_values), &value)) reject_overflow(*this);
    }
    if (__builtin_add_overflow(total, value, &total)) reject_overflow(*this);
  }
  return total;
}

Dim Dim::substitute(FunctionRef<const Dim*(const Symbol&)> replacement) const {
  bool affected = false;
  for_each_symbol([&](const Symbol& symbol) { affected = affected || replacement(symbol) != nullptr; });
  if (!affected) return *this;
  Dim total = constant_;
  for (const Summand& term : terms_->terms) {
    Dim value = term.coefficient;
    for (const AtomPtr& factor : term.factors) value = value * substitute_in_atom(factor, replacement);
    total = total + value;
  }
  return total;
}

Dim Dim::solve_for(const Symbol& symbol) const {
  if (!terms_) return {};
  const auto [cofactor, rest] = factor_out(*this, Atom{.symbol = symbol});
  if (mentions_symbol(cofactor, symbol) || mentions_symbol(rest, symbol)) return {};
  // `N*C == N*6` says nothing of C if N may be 0.
  if (decide_equal(cofactor, 0) != false) return {};
  return exact_quotient(-rest, cofactor);
}

}  // namespace tinfer
