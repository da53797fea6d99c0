#include "ops/shape/concat.hpp"

#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

/// `whole` is `parts` laid end to end along an axis.
void relate_parts(Rules& r, Term whole, const std::vector<Term>& parts, int64_t joined_axis) {
  for (const Term& part : parts) {
    r.equal(part.dtype, whole.dtype);
    r.equal(part.rank, whole.rank);
  }
  r.given(whole.rank, [&](int rank) {
    const int joined = normalize_axis(joined_axis, rank);
    Dim known_total = 0;
    std::vector<Term> open;
    for (const Term& part : parts) {
      r.equal(part.dtype, whole.dtype);
      r.equal(part.rank, rank);
      for (int axis = 0; axis < rank; ++axis) {
        if (axis != joined) r.equal(part.shape[axis], whole.shape[axis]);
      }
      if (part.shape[joined].known()) {
        known_total = known_total + part.shape[joined];
      } else {
        open.push_back(part);
      }
    }
    if (open.size() > 1) return r.defer();
    if (open.empty()) return r.equal(whole.shape[joined], known_total);
    r.equal(open[0].shape[joined], whole.shape[joined] - known_total);
  });
}

Dims even_part_sizes(const Dim& size, int count) {
  Dims sizes(count, ceil_div(size, count));
  sizes.back() = size - sizes[0] * (count - 1);
  return sizes;
}

}  // namespace

void Concat::rules(Rules& r) const { relate_parts(r, r.output(), r.all_inputs(), axis_); }

void Concat::eval_with(Context& c, const Caches& caches) const {
  Tensor& y = c.output();
  const int axis = normalize_axis(axis_, y.rank());
  kernels::Placement to{.strides = caches.strides(y)};
  for (int index = 0; index < c.input_count(); ++index) {
    const Tensor& part = c.input(index);
    if (index > 0 || !caches.holds(y))
      kernels::copy(part.shape(), part, {.strides = caches.strides(part)}, y, to, c.pool());
    to = to.moved(axis, part.shape()[axis]);
  }
}

void Split::rules(Rules& r) const {
  const auto [x, split] = r.inputs<2>(1);
  const int count = r.output_count();
  require(count > 0 && count_.value_or(count) == count, "'num_outputs' is {}, but it has {} outputs", count_, count);
  expect_integer_list(r, split);
  r.equal(split.shape[0], count);
  std::vector<Term> parts;
  for (int index = 0; index < count; ++index) parts.push_back(r.output(index));

  r.given(x.rank, split.elements().otherwise(even_part_sizes(x.shape[axis_], count)), [&](int rank, const Dims& sizes) {
    for (int index = 0; index < count; ++index) {
      r.equal(parts[index].rank, rank);
      r.equal(parts[index].shape[axis_], sizes[index]);
      r.at_most(0, sizes[index]);
    }
  });
  relate_parts(r, x, parts, axis_);
}

void Split::eval(Context& c) const {
  const Tensor& x = c.input(0);
  const int axis = normalize_axis(axis_, x.rank());
  auto from = kernels::Placement::dense(x.shape());
  for (int index = 0; index < c.output_count(); ++index) {
    Tensor& part = c.output(index);
    kernels::copy(x, from, part, c.pool());
    from = from.moved(axis, part.shape()[axis]);
  }
}

void register_concat(Registry& registry) {
  registry.add<Concat>("Concat");
  registry.add<Split>("Split");
}

}  // namespace tinfer
