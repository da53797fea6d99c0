// The operators that repeat elements.
#include <utility>

#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

class Expand final : public Op {
 public:
  std::string_view name() const override { return "Expand"; }
  bool moves(int input) const override { return input == 0; }

  void rules(Rules& r) const override {
    const auto [x, shape] = r.inputs<2>();
    r.equal(r.output().dtype, x.dtype);
    expect_integer_list(r, shape);
    r.given(x.shape, shape.elements(), [&](const Dims& from, const Dims& to) {
      for (const Dim& size : to) r.at_most(0, size);
      r.equal(r.output().shape, r.broadcast(from, to));
    });
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    kernels::copy(x, {.strides = broadcast_strides(x.shape(), y.shape())}, y, c.pool());
  }
};

class Tile final : public Op {
 public:
  std::string_view name() const override { return "Tile"; }
  bool moves(int input) const override { return input == 0; }

  void rules(Rules& r) const override {
    const auto [x, repeats] = r.inputs<2>();
    const Term y = r.output();
    r.equal(y.dtype, x.dtype);
    r.equal(y.rank, x.rank);
    expect_integer_list(r, repeats);
    r.given(repeats.elements(), [&](const Dims& counts) {
      for (const Term& term : {x, y}) r.equal(term.rank, static_cast<int>(counts.size()));
      for (int axis = 0; axis < std::ssize(counts); ++axis) {
        r.at_most(0, counts[axis]);
        r.equal(y.shape[axis], counts[axis].is(1) ? Rules::Size(x.shape[axis]) : x.shape[axis] * counts[axis]);
      }
    });
  }

  /// A broadcast, once each axis is seen as two: the repeat, then the position within it.
  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const Strides strides = dense_strides(x.shape());
    Shape shape;
    kernels::Placement from;
    const auto add_axis = [&](int64_t size, int64_t stride) {
      if (size == 1) return;
      shape.push_back(size);
      from.strides.push_back(stride);
    };
    for (int axis = 0; axis < x.rank(); ++axis) {
      add_axis(integer_at(c.input(1), axis), 0);
      add_axis(x.shape()[axis], strides[axis]);
    }
    const auto to = kernels::Placement::dense(shape);
    // The outermost repeats are faster to make from the first of them, in long runs.
    const int64_t repeats = !shape.empty() && from.strides[0] == 0 ? std::exchange(shape[0], 1) : 1;
    kernels::copy(shape, x, from, y, to, c.pool());
    const int64_t length = shape.product();
    kernels::copy({repeats - 1, length}, y, {.strides = {0, 1}}, y, {.offset = length, .strides = {length, 1}},
                  c.pool());
  }
};

class ConstantOfShape final : public Op {
 public:
  explicit ConstantOfShape(const Attributes& attributes)
      : value_(attributes.get<Tensor>("value", Tensor::scalar(0.0F)).retained()) {
    require(value_.size() == 1, "the attribute 'value' is {}, expected one element", value_);
  }

  std::string_view name() const override { return "ConstantOfShape"; }

  void rules(Rules& r) const override {
    const Term shape = r.inputs<1>()[0];
    const Term y = r.output();
    r.equal(y.dtype, value_.dtype());
    expect_integer_list(r, shape);
    r.given(shape.elements(), [&](const Dims& sizes) {
      r.equal(y.shape, sizes);
      for (const Dim& size : sizes) r.at_most(0, size);
      const std::optional<int64_t> count = product(sizes).constant();
      if (!count || *count > kMaxSymbolicElements) return;
      if (const auto element = Fact::of(value_).elements) r.set_elements(y, Dims(*count, element->front()));
    });
  }

  void eval(Context& c) const override {
    kernels::copy(value_, kernels::Placement::repeated(c.output().shape()), c.output(), c.pool());
  }

 private:
  Tensor value_;
};

}  // namespace

void register_repeat(Registry& registry) {
  registry.add<Expand>("Expand");
  registry.add<Tile>("Tile");
  registry.add<ConstantOfShape>("ConstantOfShape");
}

}  // namespace tinfer
