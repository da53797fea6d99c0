#include "tinfer/op/rules.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "inference/solver.hpp"
#include "inference/unfilled.hpp"

namespace tinfer {

bool Rules::is_plannable(const Dims& dims) const { return solver_.is_plannable(dims); }

void Rules::expect_inputs(int least, int most) const {
  require(input_count() <= most, "takes at most {} inputs, but has {}", most, input_count());
  require(input_count() >= least, "needs {} inputs, but has {}", least, input_count());
  for (int index = 0; index < least; ++index) require(inputs_[index].fact != nullptr, "input {} is missing", index);
}

std::vector<Term> Rules::all_inputs(int at_least) {
  expect_inputs(std::max(at_least, input_count()), input_count());
  std::vector<Term> terms;
  terms.reserve(inputs_.size());
  for (Slot& slot : inputs_) terms.emplace_back(&slot);
  return terms;
}

void Rules::equal(DTypeTerm a, DTypeTerm b) {
  if (b.slot->fact == nullptr) return;
  if (const auto dtype = b.get()) {
    equal(a, *dtype);
  } else if (const auto known = a.get()) {
    equal(b, *known);
  }
}

void Rules::equal(DTypeTerm a, DType b) {
  if (a.slot->fact == nullptr || b == DType::undefined) return;
  DType& dtype = a.slot->fact->dtype;
  if (dtype == b) return;
  require(dtype == DType::undefined, "'{}' is {}, expected {}", a.slot->name, dtype, b);
  dtype = b;
  a.slot->changed = true;
}

void Rules::one_of(DTypeTerm a, DTypeSet allowed) {
  const auto dtype = a.get();
  if (dtype && !allowed.contains(*dtype)) fail("'{}' is {}, expected one of {}", a.slot->name, *dtype, allowed);
}

void Rules::equal(RankTerm a, RankTerm b) {
  if (const auto rank = b.get()) {
    equal(a, *rank);
  } else if (const auto known = a.get()) {
    equal(b, *known);
  }
}

void Rules::equal(RankTerm a, int b) {
  if (a.slot->fact == nullptr) return;
  Fact& fact = *a.slot->fact;
  const int rank = b - a.offset;
  require(rank >= 0, "'{}' would have a negative rank: an input has too few axes", a.slot->name);
  if (fact.shape) return require(fact.rank() == rank, "'{}' has rank {}, expected {}", a.slot->name, fact.rank(), rank);
  if (rank > kMaxRank) fail(ErrorCode::limit, "'{}' has rank {}, over the limit of {}", a.slot->name, rank, kMaxRank);
  fact.shape = Dims(rank);
  a.slot->changed = true;
}

void Rules::at_least(RankTerm a, int b) {
  if (const auto rank = a.get()) require(*rank >= b, "'{}' has rank {}, expected at least {}", a.slot->name, *rank, b);
}

void Rules::equal(ShapeTerm a, ShapeTerm b) {
  equal(RankTerm{a.slot}, RankTerm{b.slot});
  if (a.slot->fact == nullptr || b.slot->fact == nullptr) return;
  for (int axis = 0; axis < a.slot->fact->rank(); ++axis) equal(a[axis], b[axis]);
}

void Rules::equal(ShapeTerm a, const Dims& b) {
  equal(RankTerm{a.slot}, static_cast<int>(b.size()));
  for (int axis = 0; axis < std::ssize(b); ++axis) equal(a[axis], b[axis]);
}

void Rules::equal(ShapeTerm a, std::initializer_list<Size> b) {
  equal(RankTerm{a.slot}, static_cast<int>(b.size()));
  int axis = 0;
  for (const Size& size : b) equal(a[axis++], size);
}

void Rules::equal(const Size& a, const Size& b) {
  for (const Slot* slot : {a.term.slot, b.term.slot}) {
    if (slot != nullptr && slot->fact == nullptr) return;
  }
  // A term holds the size as it was when the term was made, which an earlier rule may have filled in since.
  const auto current = [](const DimTerm& term) { return term.slot ? term.slot->fact->dim(term.axis) : Dim(term); };
  const Dim left = current(a.term);
  const Dim right = current(b.term);
  if (!left.known() && right.known()) return fill(a.term, right);
  if (left.known() && !right.known()) return fill(b.term, left);
  if ((left.known() && left == right) || impose(Relation::equal, left, right)) return;
  const auto describe = [](const DimTerm& term) { return format("axis {} of '{}'", term.axis, term.slot->name); };
  if (a.term.slot && b.term.slot) fail("{} is {}, but {} is {}", describe(a.term), left, describe(b.term), right);
  if (a.term.slot) fail("{} is {}, expected {}", describe(a.term), left, right);
  if (b.term.slot) fail("{} is {}, expected {}", describe(b.term), right, left);
  fail("the sizes {} and {} must be equal", left, right);
}

void Rules::fill(const DimTerm& term, const Dim& size) {
  if (term.slot == nullptr || !term.slot->fact->shape) return defer();
  require(!size.is_constant() || size.constant() >= 0, "axis {} of '{}' would have the negative size {}", term.axis,
          term.slot->name, size);
  Dims& shape = *term.slot->fact->shape;
  shape[normalize_axis(term.axis, std::ssize(shape))] = size;
  term.slot->changed = true;
}

void Rules::alike(Term a, Term b) {
  if (!a || !b) return;
  if (!b.fact().is_tensor()) return matches(a, b.fact());
  equal(a.dtype, b.dtype);
  equal(a.shape, b.shape);
}

void Rules::matches(Term a, const Fact& fact) {
  if (!a) return;
  Fact& target = *a.slot->fact;
  if (!fact.is_tensor() && (target.kind != fact.kind || target.optional != fact.optional)) {
    target.kind = fact.kind;
    target.optional = fact.optional;
    a.slot->changed = true;
  }
  if (fact.length.known() && !target.length.known()) {
    target.length = fact.length;
    a.slot->changed = true;
  }
  equal(a.dtype, fact.dtype);
  if (is_unfilled(fact)) {
    a.slot->changed = a.slot->changed || !target.shape;
    if (!target.shape) target.shape = fact.shape;
  } else if (fact.shape) {
    equal(a.rank, fact.rank());
    for (int axis = 0; axis < fact.rank(); ++axis) {
      if (fact.dim(axis).known()) equal(a.shape[axis], fact.dim(axis));
    }
  }
  if (fact.elements) set_elements(a, *fact.elements);
  if (fact.constant.defined() && !target.constant.defined()) {
    target.constant = fact.constant;
    a.slot->changed = true;
  }
}

void Rules::set_elements(Term a, const Dims& elements) {
  const Fact& fact = a.fact();
  const auto count = std::ssize(elements);
  if (count > kMaxSymbolicElements || !fact.is_tensor() || !fact.shape || !product(*fact.shape).is(count)) return;
  if (std::ranges::none_of(elements, &Dim::known)) return;
  std::optional<Dims>& known = a.slot->fact->elements;
  if (!known) known = Dims(count);
  for (int64_t index = 0; index < count; ++index) {
    if ((*known)[index].known() || !elements[index].known()) continue;
    (*known)[index] = elements[index];
    a.slot->changed = true;
  }
}

bool Rules::impose(Relation relation, const Dim& a, const Dim& b, bool assumed) {
  const auto verdict =
      solver_.impose({.relation = relation, .left = a, .right = b}, [&] { return host_.describe(); }, assumed);
  if (verdict == Solver::Verdict::deferred) defer();
  return verdict != Solver::Verdict::fails;
}

void Rules::at_most(const Dim& a, const Dim& b) {
  require(impose(Relation::at_most, a, b), "the size {} must be at least {}", b, a);
}

void Rules::assume_at_most(const Dim& a, const Dim& b) {
  require(impose(Relation::at_most, a, b, true), "the size {} must be at least {}", b, a);
}

void Rules::broadcasts_to(const Dim& a, const Dim& b) {
  if (a.is(1) || (a.known() && a == b)) return;
  require(impose(Relation::broadcasts_to, a, b), "the size {} does not broadcast to {}", a, b);
}

void Rules::broadcasts_to(const Dims& a, const Dims& b) {
  require(a.size() <= b.size(), "the shape {} does not broadcast to {}", a, b);
  for (size_t back = 1; back <= a.size(); ++back) broadcasts_to(a[a.size() - back], b[b.size() - back]);
}

Dims Rules::broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim& left = a[a.size() - back];
    const Dim& right = b[b.size() - back];
    Dim& size = result[result.size() - back];
    if (left.is(1) || right.is(1) || (left.known() && left == right)) {
      size = left.is(1) ? right : left;
      continue;
    }
    // A size that cannot be 1 is the answer, whether or not the other is known.
    if (decide_equal(left, 1) == false) {
      size = right.is_constant() ? right : left;
    } else {
      size = decide_equal(right, 1) == false ? right : tinfer::broadcast(left, right);
    }
    require(impose(Relation::broadcasts_to, left, size) && impose(Relation::broadcasts_to, right, size),
            "the shapes {} and {} do not broadcast", a, b);
  }
  return result;
}

int normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace tinfer
