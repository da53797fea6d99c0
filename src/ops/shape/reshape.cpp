// The operators that leave the elements where they are.
#include "ops/shape/reshape.hpp"

#include <algorithm>

#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

class Identity final : public ViewOp {
 public:
  std::string_view name() const override { return "Identity"; }
  void rules(Rules& r) const override { r.alike(r.output(), r.inputs<1>()[0]); }
  void eval(Context& c) const override { c.set_output(0, c.value(0)); }
};

class Flatten final : public ViewOp {
 public:
  explicit Flatten(const Attributes& attributes) : axis_(attributes.get<int64_t>("axis", 1)) {}

  std::string_view name() const override { return "Flatten"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    const Term y = r.output();
    r.equal(y.dtype, x.dtype);
    r.equal(y.rank, 2);
    r.given(x.shape, [&](const Dims& shape) {
      const size_t axis = axis_ == std::ssize(shape) ? axis_ : normalize_axis(axis_, std::ssize(shape));
      r.equal(y.shape, {product(std::span(shape).first(axis)), product(std::span(shape).subspan(axis))});
    });
  }

 private:
  int64_t axis_;
};

/// `wide` is `narrow` with axes of size 1 at the positions `axes`.
void relate_by_unit_axes(Rules& r, Term wide, Term narrow, Term axes) {
  r.one_of(axes.dtype, kIndices);
  r.given(axes.elements(), [&](const Dims& list) { r.equal(wide.rank, narrow.rank + static_cast<int>(list.size())); });
  r.given(axes.ints(), wide.rank, [&](const Ints& list, int rank) {
    const AxisSet is_unit = to_axis_set(list, rank);
    for (int axis = 0, kept = 0; axis < rank; ++axis) {
      r.equal(wide.shape[axis], is_unit[axis] ? Rules::Size(1) : narrow.shape[kept++]);
    }
  });
}

class Squeeze final : public ViewOp {
 public:
  std::string_view name() const override { return "Squeeze"; }

  void rules(Rules& r) const override {
    const auto [x, axes] = r.inputs<2>(1);
    const Term y = r.output();
    r.equal(y.dtype, x.dtype);
    if (axes) return relate_by_unit_axes(r, x, y, axes);
    r.given(x.shape, [&](Dims shape) {
      std::erase(shape, 1);
      const auto may_be_one = [](const Dim& size) { return decide_equal(size, 1) != false; };
      if (const int open = static_cast<int>(std::ranges::count_if(shape, may_be_one)); open > 0) {
        // Even the rank is open while a size may or may not be 1, unless what reads the result needs all or none.
        r.defer();
        if (y.fact().rank() == std::ssize(shape) - open) std::erase_if(shape, may_be_one);
        if (y.fact().rank() != std::ssize(shape)) return;
      }
      r.equal(y.shape, shape);
    });
  }
};

class Unsqueeze final : public ViewOp {
 public:
  std::string_view name() const override { return "Unsqueeze"; }

  void rules(Rules& r) const override {
    const auto [x, axes] = r.inputs<2>();
    r.equal(r.output().dtype, x.dtype);
    relate_by_unit_axes(r, r.output(), x, axes);
  }
};

}  // namespace

void Reshape::rules(Rules& r) const {
  const auto [x, shape] = r.inputs<2>();
  const Term y = r.output();
  r.equal(y.dtype, x.dtype);
  expect_integer_list(r, shape);
  r.given(shape.elements(), [&](const Dims& sizes) { state_sizes(r, x, y, sizes); });
  r.given(x.shape, y.shape, [&](const Dims& from, const Dims& to) {
    const Dim before = product(from);
    const Dim after = product(to);
    require(decide_equal(before, after) != false, "cannot reshape {} to {}", from, shape.fact().elements.value_or(to));
    r.equal(before, after);
  });
}

void Reshape::state_sizes(Rules& r, Term x, Term y, const Dims& sizes) const {
  require(std::ranges::count(sizes, -1) <= 1, "the shape {} has more than one -1", sizes);
  r.equal(y.rank, static_cast<int>(sizes.size()));
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    const Dim& size = sizes[axis];
    if (keeps(size)) {
      r.equal(y.shape[axis], x.shape[axis]);
    } else if (size.is(-1)) {
      r.given(x.shape, [&](const Dims& from) { r.equal(y.shape[axis], remaining_size(from, sizes)); });
    } else {
      // An expression means itself only while it does not come out as one of the special values.
      const bool zero_is_plain = allow_zero_ || size == x.fact().dim(axis);
      if (!size.is_constant()) r.assume_at_most(zero_is_plain ? 0 : 1, size);
      r.equal(y.shape[axis], size);
    }
  }
}

Dim Reshape::remaining_size(const Dims& from, const Dims& sizes) const {
  // Cancelling sizes first keeps the expression small, and the answer defined for an empty batch.
  Dims dividend;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (axis >= sizes.size() || !keeps(sizes[axis])) dividend.push_back(from[axis]);
  }
  Dim divisor = 1;
  for (const Dim& size : sizes) {
    if (size.is(-1) || keeps(size)) continue;
    const auto same = size.known() && !size.is(0) ? std::ranges::find(dividend, size) : dividend.end();
    if (same != dividend.end()) {
      dividend.erase(same);
    } else {
      divisor = divisor * size;
    }
  }
  require(!divisor.is(0), "the -1 in the shape {} could be any size", sizes);
  return floor_div(product(dividend), divisor);
}

void register_reshape(Registry& registry) {
  registry.add<Identity>("Identity");
  registry.add<Reshape>("Reshape");
  registry.add<Flatten>("Flatten");
  registry.add<Squeeze>("Squeeze");
  registry.add<Unsqueeze>("Unsqueeze");
}

}  // namespace tinfer
