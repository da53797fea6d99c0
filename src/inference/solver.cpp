#include "inference/solver.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/error.hpp"

namespace tinfer {
namespace {

// Newest first, so that of two equal symbols the one that the model named earlier is kept.
std::vector<Symbol> symbols_in(std::initializer_list<Dim> dims) {
  std::vector<Symbol> symbols;
  for (const Dim& dim : dims) {
    dim.for_each_symbol([&](const Symbol& symbol) {
      if (std::ranges::find(symbols, symbol.id, &Symbol::id) == symbols.end()) symbols.push_back(symbol);
    });
  }
  std::ranges::sort(symbols, std::greater{}, &Symbol::id);
  return symbols;
}

// The first value in [low, high] at which `passes` is true, for a test that stays true from there on.
int64_t first_passing(int64_t low, int64_t high, FunctionRef<bool(int64_t)> passes) {
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    if (passes(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

bool is_bound(const Condition& condition) {
  const auto& [relation, left, right] = condition;
  return relation == Relation::at_most &&
         ((left.is_constant() && right.as_symbol() != nullptr) || (left.as_symbol() != nullptr && right.is_constant()));
}

bool is_tighter_bound(const Condition& bound, const Condition& other) {
  if (!is_bound(other)) return false;
  if (bound.left.is_constant()) return bound.right == other.right && bound.left.constant() > other.left.constant();
  return bound.left == other.left && bound.right.constant() < other.right.constant();
}

std::string relation_text(const Condition& condition) {
  const auto& [relation, left, right] = condition;
  if (relation == Relation::broadcasts_to) return format("{} in (1, {})", left, right);
  const bool equal = relation == Relation::equal;
  if (left.is_constant() && !right.is_constant()) return format("{} {} {}", right, equal ? "==" : ">=", left);
  return format("{} {} {}", left, equal ? "==" : "<=", right);
}

}  // namespace

std::optional<bool> Condition::decide() const {
  if (relation == Relation::at_most) return decide_at_most(left, right);
  const auto same = decide_equal(left, right);
  if (relation == Relation::equal || same == true) return same;
  const auto unit = decide_equal(left, 1);
  if (unit == true) return true;
  return same == false && unit == false ? std::optional(false) : std::nullopt;
}

bool Condition::holds(std::span<const int64_t> symbol_values) const {
  const int64_t a = left.evaluate(symbol_values);
  const int64_t b = right.evaluate(symbol_values);
  return a == b || (relation == Relation::at_most && a < b) || (relation == Relation::broadcasts_to && a == 1);
}

std::string to_string(const Condition& condition) {
  std::string text;
  for (const char letter : relation_text(condition)) text += letter == '%' ? " % " : std::string(1, letter);
  return text;
}

Dim Solver::add_symbol(const std::string& name, bool is_input) {
  std::string unique = name;
  for (int suffix = end_id(); !names_.insert(unique).second; ++suffix) unique = format("{}_{}", name, suffix);
  symbols_.push_back({.meaning = Dim(Symbol{.id = end_id(), .name = unique}), .is_input = is_input});
  return symbols_.back().meaning;
}

Solver::Entry* Solver::find(const Symbol& symbol) {
  return symbol.id >= first_id_ && symbol.id < end_id() ? &symbols_[symbol.id - first_id_] : nullptr;
}

bool Solver::is_plannable(const Dim& dim) const {
  bool plannable = dim.known();
  if (plannable && !dim.is_constant()) {
    dim.for_each_symbol([&](const Symbol& symbol) {
      plannable = plannable && symbol.id >= first_id_ && symbols_[symbol.id - first_id_].is_input;
    });
  }
  return plannable;
}

bool Solver::is_plannable(const Dims& dims) const {
  return std::ranges::all_of(dims, [&](const Dim& dim) { return is_plannable(dim); });
}

Dim Solver::resolve(const Dim& dim) {
  if (revision_ == 0 || !dim.known() || dim.is_constant()) return dim;
  return dim.substitute([&](const Symbol& symbol) -> const Dim* {
    Entry* entry = find(symbol);
    if (entry == nullptr) return nullptr;
    if (!entry->bound) {
      const Range& range = entry->meaning.as_symbol()->range;
      return range.low == symbol.range.low && range.high == symbol.range.high ? nullptr : &entry->meaning;
    }
    if (std::exchange(entry->revision, revision_) != revision_) entry->meaning = resolve(entry->meaning);
    return &entry->meaning;
  });
}

bool Solver::resolve(Fact& fact) {
  bool changed = false;
  const auto update = [&](Dim& dim) {
    Dim resolved = resolve(dim);
    changed = changed || resolved != dim;
    dim = std::move(resolved);
  };
  if (fact.shape) std::ranges::for_each(*fact.shape, update);
  if (fact.elements) std::ranges::for_each(*fact.elements, update);
  update(fact.length);
  return changed;
}

Solver::Verdict Solver::impose(Condition condition, FunctionRef<std::string()> origin, bool assumed) {
  using enum Relation;
  condition.left = resolve(condition.left);
  condition.right = resolve(condition.right);
  auto& [relation, left, right] = condition;
  if (!left.known() || !right.known()) return Verdict::deferred;
  if (const auto truth = condition.decide()) return *truth ? Verdict::holds : Verdict::fails;
  if (relation == broadcasts_to && (right.is(1) || decide_equal(left, 1) == false)) relation = equal;

  const bool plannable = is_plannable(left) && is_plannable(right);
  const bool may_learn = !frozen_ && !assumed;
  const bool solved = may_learn && relation == equal && eliminate_symbol(left - right);
  // A subgraph's assumptions about the symbols of an enclosing graph are kept, to be handed on to it.
  if (!plannable && !(assumed && first_id_ > 0)) return Verdict::deferred;
  // A node's equalities say nothing of the sizes that break its assumptions, so they must not rule those out.
  const auto rests_on_assumption = [&] {
    const std::string node = origin();
    return std::ranges::any_of(requirements_ | std::views::reverse | std::views::take(kMaxRank),
                               [&](const Requirement& old) { return old.assumed && old.origin == node; });
  };
  if (recorded_.contains(format("{} {}", condition, assumed))) return plannable ? Verdict::holds : Verdict::deferred;
  const bool may_tighten = may_learn && !solved && !(relation == equal && rests_on_assumption());
  for (const Condition& part : may_tighten ? tighten_symbol(condition) : std::vector{condition}) {
    if (!recorded_.insert(format("{} {}", part, assumed)).second) continue;
    if (may_learn && is_bound(part)) {
      std::erase_if(requirements_, [&](const Requirement& old) { return is_tighter_bound(part, old.condition); });
    }
    requirements_.push_back({.condition = part, .origin = origin(), .assumed = assumed});
  }
  return plannable ? Verdict::holds : Verdict::deferred;
}

bool Solver::eliminate_symbol(const Dim& zero) {
  const bool plannable = is_plannable(zero);
  for (const Symbol& symbol : symbols_in({zero})) {
    Entry* entry = find(symbol);
    // An input's size is never explained by a size that depends on data.
    if (entry == nullptr || (entry->is_input && !plannable)) continue;
    const Dim value = zero.solve_for(symbol);
    // Of `T == P + S`, keep T = P + S rather than S = T - P, whose sign would be lost.
    if (!value.known() || value.range().low < 0) continue;
    *entry = {.meaning = value, .is_input = entry->is_input, .bound = true, .revision = ++revision_};
    return true;
  }
  return false;
}

// Cuts from each end of the only symbol's range the values for which the condition provably fails. Returns the
// condition in its plainest form: as the new bounds, if they say it all.
std::vector<Condition> Solver::tighten_symbol(const Condition& condition) {
  const std::vector<Symbol> symbols = symbols_in({condition.left, condition.right});
  if (symbols.size() != 1) return {condition};
  const Symbol& symbol = symbols[0];
  const auto narrowed = [&](int64_t low, int64_t high) {
    return low == high ? Dim(low) : Dim(Symbol{.id = symbol.id, .name = symbol.name, .range = {low, high}});
  };
  const auto truth_within = [&](int64_t low, int64_t high) {
    const Dim part = narrowed(low, high);
    const auto replacement = [&](const Symbol&) { return &part; };
    return Condition{condition.relation, condition.left.substitute(replacement),
                     condition.right.substitute(replacement)}
        .decide();
  };
  const auto fails = [&](int64_t low, int64_t high) { return truth_within(low, high) == false; };
  const Range old = symbol.range;
  Range range = old;
  if (fails(old.low, old.low)) {
    range.low = first_passing(old.low, old.high, [&](int64_t at) { return !fails(old.low, at); });
  }
  if (fails(old.high, old.high)) {
    range.high = first_passing(range.low, old.high, [&](int64_t at) { return fails(at + 1, old.high); });
  }
  if (range.low == old.low && range.high == old.high) return {condition};
  Entry& entry = *find(symbol);
  entry.bound = range.low == range.high;
  entry.meaning = narrowed(range.low, range.high);
  ++revision_;

  if (truth_within(range.low, range.high) != true) return {condition};
  if (entry.bound) return {{Relation::equal, Dim(symbol), range.low}};
  std::vector<Condition> bounds;
  if (range.low != old.low) bounds.push_back({Relation::at_most, range.low, Dim(symbol)});
  if (range.high != old.high) bounds.push_back({Relation::at_most, Dim(symbol), range.high});
  return bounds;
}

}  // namespace tinfer
