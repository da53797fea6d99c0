// The operators that mark a few positions in an otherwise uniform tensor.
#include <algorithm>

#include "kernels/axis.hpp"
#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

using kernels::Placement;

/// Inputs: indices, depth, and the two values "off" and "on". An index out of range turns nothing on.
class OneHot final : public Op {
 public:
  explicit OneHot(const Attributes& attributes) : axis_(attributes.get<int64_t>("axis", -1)) {}

  std::string_view name() const override { return "OneHot"; }

  void rules(Rules& r) const override {
    const Term indices = r.inputs<3>()[0];
    const Term depth = r.input(1);
    const Term values = r.input(2);
    const Term y = r.output();
    for (const Term& term : {indices, depth}) r.one_of(term.dtype, kNumbers);
    expect_one_element(r, depth);
    r.equal(values.shape, {2});
    r.equal(y.dtype, values.dtype);
    r.equal(y.rank, indices.rank + 1);
    r.given(y.rank, depth.dtype, [&](int rank, DType depth_dtype) {
      const int hot = normalize_axis(axis_, rank);
      for (int axis = 0; axis < rank - 1; ++axis) r.equal(y.shape[axis < hot ? axis : axis + 1], indices.shape[axis]);
      const auto state_depth = [&](const Dim& size) {
        r.at_most(0, size);
        r.equal(y.shape[hot], size);
      };
      if (kFloats.contains(depth_dtype) && !depth.fact().elements) {
        r.given(depth.tensor(), [&](const Tensor& size) { state_depth(size.item<int64_t>()); });
      } else {
        r.given(depth.elements(), [&](const Dims& size) { state_depth(size[0]); });
      }
    });
  }

  void eval(Context& c) const override {
    const Tensor indices = c.input(0).cast(DType::int64);
    const Tensor& values = c.input(2);
    Tensor& y = c.output();
    const auto view = kernels::AxisView::of(y.shape(), normalize_axis(axis_, y.rank()));
    kernels::copy(values, Placement::repeated(y.shape()), y, c.pool());
    dispatch_size(y.dtype(), [&]<class T>() {
      const int64_t* index = indices.data<int64_t>();
      T* block = reinterpret_cast<T*>(y.raw());
      for (int64_t outer = 0; outer < view.outer; ++outer, block += view.length * view.inner) {
        for (int64_t i = 0; i < view.inner; ++i, ++index) {
          const int64_t hot = *index < 0 ? *index + view.length : *index;
          if (hot >= 0 && hot < view.length) block[hot * view.inner + i] = reinterpret_cast<const T*>(values.raw())[1];
        }
      }
    });
  }

 private:
  int64_t axis_;
};

class EyeLike final : public Op {
 public:
  explicit EyeLike(const Attributes& attributes)
      : dtype_(attributes.find<DType>("dtype")), diagonal_(attributes.get<int64_t>("k", 0)) {}

  std::string_view name() const override { return "EyeLike"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    const Term y = r.output();
    dtype_ ? r.equal(y.dtype, *dtype_) : r.equal(y.dtype, x.dtype);
    r.one_of(y.dtype, kNumbers | kBool);
    r.equal(x.rank, 2);
    r.equal(y.shape, x.shape);
  }

  void eval(Context& c) const override {
    Tensor& y = c.output();
    const int64_t rows = y.shape()[0];
    const int64_t columns = y.shape()[1];
    kernels::copy(kernels::zero_of(y.dtype()), Placement::repeated(y.shape()), y, c.pool());
    if (diagonal_ <= -rows || diagonal_ >= columns) return;
    const int64_t row = std::max<int64_t>(-diagonal_, 0);
    const int64_t column = std::max<int64_t>(diagonal_, 0);
    const Shape ones{std::min(rows - row, columns - column)};
    kernels::copy(ones, Tensor::scalar(1).cast(y.dtype()), Placement::repeated(ones), y,
                  {.offset = row * columns + column, .strides = {columns + 1}}, c.pool());
  }

 private:
  std::optional<DType> dtype_;
  int64_t diagonal_;
};

}  // namespace

void register_one_hot(Registry& registry) {
  registry.add<OneHot>("OneHot");
  registry.add<EyeLike>("EyeLike");
}

}  // namespace tinfer
