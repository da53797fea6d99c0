#include "inference/requirements.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/error.hpp"
#include "inference/polynomial.hpp"

namespace tinfer {
namespace {

using Requirements = std::vector<Requirement>;

/// Conditions that repeat are tried on each value of one period.
constexpr int64_t kMaxPeriod = 4096;
/// Conditions are compared in pairs only while they are this few.
constexpr size_t kMaxCompared = 64;

std::map<int, Symbol> symbols_of(const Condition& condition) {
  std::map<int, Symbol> symbols;
  for (const Dim& side : {condition.left, condition.right}) {
    side.for_each_symbol([&](const Symbol& symbol) { symbols.emplace(symbol.id, symbol); });
  }
  return symbols;
}

bool is_only_about(const Condition& condition, const Symbol& symbol) {
  const auto symbols = symbols_of(condition);
  return symbols.size() == 1 && symbols.contains(symbol.id);
}

/// The symbol with other bounds than those that were learnt.
Dim ranging(const Symbol& symbol, Range range = Symbol().range) {
  return range.low == range.high ? Dim(range.low) : Dim(Symbol{.id = symbol.id, .name = symbol.name, .range = range});
}

/// A condition on one symbol, with `value` in the symbol's place.
Condition with_value(const Condition& condition, const Dim& value) {
  const auto replacement = [&](const Symbol&) { return &value; };
  return {condition.relation, condition.left.substitute(replacement), condition.right.substitute(replacement)};
}

/// The least common multiple of the integers that `dim` divides by, or more than kMaxPeriod.
int64_t divisors_of(const Dim& dim) {
  int64_t multiple = 1;
  for (const Summand& term : DimAlgebra::terms(dim)) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind != Atom::Kind::floor_div) continue;
      const int64_t divisor = std::clamp<int64_t>(atom->operands[1].constant().value_or(1), 1, kMaxPeriod + 1);
      multiple = std::min(std::lcm(multiple, divisor * divisors_of(atom->operands[0])), kMaxPeriod + 1);
    }
  }
  return multiple;
}

/// A step in the symbol that provably leaves the truth of a condition on it alone as it is.
std::optional<int64_t> period_of(const Condition& condition, const Symbol& symbol) {
  if (condition.relation == Relation::broadcasts_to) return std::nullopt;
  const auto gap_at = [&](const Dim& value) {
    const Condition there = with_value(condition, value);
    return there.left - there.right;
  };
  const Dim gap = gap_at(ranging(symbol));
  const int64_t period = divisors_of(gap);
  return (gap_at(ranging(symbol) + period) - gap).is(0) ? std::optional(period) : std::nullopt;
}

/// The remainders that a symbol may leave.
struct Residues {
  std::vector<bool> allowed{true};

  int64_t period() const { return std::ssize(allowed); }
  bool allows(int64_t value) const { return allowed[value % period()]; }
  bool allows_any(Range range) const {
    for (int64_t value = range.low; value <= range.high && value < range.low + period(); ++value) {
      if (allows(value)) return true;
    }
    return false;
  }

  /// Leaves those that pass the condition too, and returns whether that took any away.
  bool narrow(const Condition& condition, int64_t its_period) {
    std::vector<bool> passes;
    passes.reserve(its_period);
    for (int64_t value = 0; value < its_period; ++value)
      passes.push_back(with_value(condition, value).decide() == true);
    std::vector<bool> both;
    bool narrower = false;
    for (int64_t value = 0; value < std::lcm(period(), its_period); ++value) {
      both.push_back(allows(value) && passes[value % its_period]);
      narrower = narrower || both.back() != allows(value);
    }
    int64_t least = 1;
    while (std::ssize(both) % least != 0 || !std::equal(both.begin() + least, both.end(), both.begin())) ++least;
    allowed.assign(both.begin(), both.begin() + least);
    return narrower;
  }

  /// One condition that says it all, if the remainders are consecutive.
  std::optional<Condition> as_condition(const Dim& symbol) const {
    const int64_t count = std::count(allowed.begin(), allowed.end(), true);
    std::vector<int64_t> starts;
    for (int64_t value = 0; value < period(); ++value) {
      if (allows(value) && !allows(value + period() - 1)) starts.push_back(value);
    }
    if (starts.size() != 1) return std::nullopt;
    if (count == 1) return Condition{Relation::equal, symbol % period(), starts[0]};
    return Condition{Relation::at_most, (symbol + (period() - starts[0]) % period()) % period(), count - 1};
  }
};

/// Moves the conditions that repeat from `conditions` to `plain`, as one where that is possible.
Residues merge_periodic(const Symbol& symbol, Requirements& conditions, Requirements& plain) {
  Residues residues;
  Requirements needed;
  Requirements others;
  for (const Requirement& item : conditions) {
    const auto period = period_of(item.condition, symbol);
    if (!period || std::lcm(residues.period(), *period) > kMaxPeriod) {
      others.push_back(item);
    } else if (residues.narrow(item.condition, *period)) {
      needed.push_back(item);
    }
  }
  conditions = std::move(others);
  if (const auto merged = residues.as_condition(ranging(symbol))) {
    const std::string company = needed.size() > 1 ? format(", with {} more,", needed.size() - 1) : "";
    needed = {{.condition = *merged, .origin = needed[0].origin + company}};
  }
  plain.insert(plain.end(), needed.begin(), needed.end());
  return residues;
}

/// `left <= right` with each term on the side where it is positive, and likewise for an equality.
Condition balanced(const Condition& condition) {
  const Dim gap = condition.left - condition.right;
  if (condition.relation == Relation::broadcasts_to || !gap.known()) return condition;
  Dim left = 0;
  for (const Summand& term : all_terms(gap)) {
    if (term.coefficient > 0) left = left + to_dim(term);
  }
  const Dim right = left - gap;
  const bool is_shorter = DimAlgebra::size(left) + DimAlgebra::size(right) <
                          DimAlgebra::size(condition.left) + DimAlgebra::size(condition.right);
  return left.known() && right.known() && is_shorter ? Condition{condition.relation, left, right} : condition;
}

bool implies(const Condition& a, const Condition& b) {
  const Dim slack = b.right - b.left;
  const Dim given = a.right - a.left;
  if (a.relation == Relation::broadcasts_to) return a.relation == b.relation && a.left == b.left && a.right == b.right;
  if (b.relation != Relation::at_most) {
    return a.relation == Relation::equal && ((slack - given).is(0) || (slack + given).is(0));
  }
  return decide_at_most(given, slack) == true ||
         (a.relation == Relation::equal && decide_at_most(-given, slack) == true);
}

void add_unless_implied(Requirements& conditions, const Requirement& item) {
  if (conditions.size() <= kMaxCompared) {
    const auto is_stronger = [&](const Requirement& old) { return implies(old.condition, item.condition); };
    if (std::ranges::any_of(conditions, is_stronger)) return;
    std::erase_if(conditions, [&](const Requirement& old) { return implies(item.condition, old.condition); });
  }
  conditions.push_back(item);
}

/// States what the solver knows of each symbol, its value or its bounds, and then whatever that leaves unsaid.
class RequirementSummary {
 public:
  explicit RequirementSummary(Solver solver) : solver_(std::move(solver)) {
    std::set<std::string> seen;
    for (const Requirement& item : solver_.requirements()) {
      if (item.assumed) continue;
      const auto& [relation, left, right] = item.condition;
      for (const auto& [id, symbol] : symbols_of(item.condition)) {
        about_.try_emplace(id, About{.symbol = symbol}).first->second.recorded.push_back(&item);
      }
      const Condition now = balanced({relation, solver_.resolve(left), solver_.resolve(right)});
      if (now.decide() == true || !seen.insert(to_string(now)).second) continue;
      const auto symbols = symbols_of(now);
      const auto [id, symbol] = symbols.size() == 1 ? *symbols.begin() : std::pair<const int, Symbol>(-1, {});
      Requirements& list = id < 0 ? rest_ : about_.try_emplace(id, About{.symbol = symbol}).first->second.open;
      add_unless_implied(list, {.condition = now, .origin = item.origin});
    }
  }

  Requirements state() && {
    for (auto& [id, about] : about_) state_symbol(about);
    const Multiples multiples(plain_);
    for (const Requirement& item : rest_) {
      const auto& [relation, left, right] = item.condition;
      const Condition simpler{relation, multiples.simplify(left), multiples.simplify(right)};
      if (simpler.decide() != true) plain_.push_back({.condition = simpler, .origin = item.origin});
    }
    return std::move(plain_);
  }

 private:
  struct About {
    Symbol symbol;
    std::vector<const Requirement*> recorded;  // Those that mention it, as they were first stated.
    Requirements open;                         // Those on it alone that its bounds do not settle.
  };

  void state_symbol(About& about) {
    const Symbol& symbol = about.symbol;
    const Dim meaning = solver_.resolve(Dim(symbol));
    if (meaning.as_symbol() == nullptr || meaning.as_symbol()->id != symbol.id) {
      plain_.push_back({{Relation::equal, ranging(symbol), meaning}, about.recorded.back()->origin});
      return;
    }
    const Residues residues = merge_periodic(symbol, about.open, plain_);
    const auto state_bound = [&](const Condition& bound, Range excluded, int64_t nearest) {
      const auto rules_out = [&](const Requirement& item) {
        return with_value(item.condition, ranging(symbol, excluded)).decide() == false;
      };
      if (!residues.allows_any(excluded) || std::ranges::any_of(about.open, rules_out)) return;
      plain_.push_back({.condition = bound, .origin = origin_against(about, nearest)});
    };
    const auto [low, high] = meaning.as_symbol()->range;
    state_bound({Relation::at_most, low, ranging(symbol)}, {0, low - 1}, low - 1);
    state_bound({Relation::at_most, ranging(symbol), high}, {high + 1, kMaxSymbolValue}, high + 1);
    rest_.insert(rest_.end(), about.open.begin(), about.open.end());
  }

  /// The node that does not take this value of the symbol.
  static std::string origin_against(const About& about, int64_t value) {
    for (const Requirement* item : about.recorded) {
      const Condition& condition = item->condition;
      if (is_only_about(condition, about.symbol) && with_value(condition, value).decide() == false) return item->origin;
    }
    return "the model";
  }

  Solver solver_;
  std::map<int, About> about_;
  Requirements rest_;  // Those that are not a symbol's value, bound or remainder.
  Requirements plain_;
};

}  // namespace

std::vector<Requirement> plain_requirements(Solver solver) { return RequirementSummary(std::move(solver)).state(); }

Multiples::Multiples(const std::vector<Requirement>& plain) {
  for (const Requirement& item : plain) {
    const auto& [relation, left, right] = item.condition;
    const auto symbols = symbols_of(item.condition);
    if (relation != Relation::equal || !right.is(0) || symbols.size() != 1) continue;
    const auto& [id, symbol] = *symbols.begin();
    const int64_t factor = divisors_of(left);
    if (factor > 1 && left == Dim(symbol) % factor) factors_[id] = factor;
  }
}

bool Multiples::hold(std::span<const int64_t> symbol_values) const {
  return std::ranges::all_of(factors_, [&](const auto& item) { return symbol_values[item.first] % item.second == 0; });
}

Dim Multiples::simplify(const Dim& dim) const {
  // First the size is written in quotients, each under its symbol's id, in which the divisions come out exact.
  Dim multiple;
  std::map<int, Symbol> originals;
  const Dim in_quotients = dim.substitute([&](const Symbol& symbol) -> const Dim* {
    const auto factor = factors_.find(symbol.id);
    if (factor == factors_.end()) return nullptr;
    originals.emplace(symbol.id, symbol);
    const int64_t k = factor->second;
    multiple = k * ranging(symbol, {(symbol.range.low + k - 1) / k, symbol.range.high / k});
    return &multiple;
  });
  if (originals.empty() || !in_quotients.known()) return dim;

  // Then each quotient takes as much of its term's coefficient as cancels: 8 times H/32 is H//4.
  Dim quotient;
  const auto as_quotient = [&](const Symbol& symbol) -> const Dim* {
    if (!originals.contains(symbol.id)) return nullptr;
    quotient = floor_div(Dim(originals.at(symbol.id)), factors_.at(symbol.id));
    return &quotient;
  };
  Dim total = 0;
  for (Summand term : all_terms(in_quotients)) {
    Dim value = 1;
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind != Atom::Kind::symbol || !originals.contains(atom->symbol.id)) {
        value = value * to_dim({.factors = {atom}}).substitute(as_quotient);
        continue;
      }
      const int64_t k = factors_.at(atom->symbol.id);
      const int64_t common = std::gcd(term.coefficient % k, k);
      term.coefficient /= common;
      value = value * floor_div(Dim(originals.at(atom->symbol.id)), k / common);
    }
    total = total + value * term.coefficient;
  }
  return total.known() ? total : dim;
}

}  // namespace tinfer
