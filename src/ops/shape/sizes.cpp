// The operators that turn a shape into a tensor: where symbolic elements come from.
#include <algorithm>
#include <limits>

#include "ops/families.hpp"

namespace tinfer {
namespace {

class ShapeOf final : public Op {
 public:
  explicit ShapeOf(const Attributes& attributes)
      : start_(attributes.get<int64_t>("start", 0)),
        end_(attributes.get<int64_t>("end", std::numeric_limits<int64_t>::max())) {}

  std::string_view name() const override { return "Shape"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    const Term y = r.output();
    r.equal(y.dtype, DType::int64);
    r.equal(y.rank, 1);
    r.given(x.shape, [&](const Dims& shape) {
      const std::span<const Dim> sizes = select(std::span(shape));
      r.equal(y.shape[0], std::ssize(sizes));
      r.set_elements(y, {sizes.begin(), sizes.end()});
    });
  }

  void eval(Context& c) const override {
    std::ranges::copy(select(std::span<const int64_t>(c.input(0).shape())), c.output().data<int64_t>());
  }

 private:
  template <class T>
  std::span<const T> select(std::span<const T> sizes) const {
    const int64_t rank = std::ssize(sizes);
    const auto clamped = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
    return sizes.subspan(clamped(start_), std::max<int64_t>(clamped(end_) - clamped(start_), 0));
  }

  int64_t start_;
  int64_t end_;
};

class SizeOf final : public Op {
 public:
  std::string_view name() const override { return "Size"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    const Term y = r.output();
    r.equal(y.dtype, DType::int64);
    r.equal(y.rank, 0);
    r.given(x.shape, [&](const Dims& shape) { r.set_elements(y, {product(shape)}); });
  }

  void eval(Context& c) const override { *c.output().data<int64_t>() = c.input(0).size(); }
};

}  // namespace

void register_sizes(Registry& registry) {
  registry.add<ShapeOf>("Shape");
  registry.add<SizeOf>("Size");
}

}  // namespace tinfer
