// CumSum and CumProd.
#include <algorithm>

#include "core/arithmetic.hpp"
#include "kernels/axis.hpp"
#include "kernels/wrapping.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

/// Runs along `length` rows of `width` elements, which are `step` apart. Each row of `y` combines the row before it
/// with the next row of `x`; the first is given.
template <class T, class Combine>
void accumulate_rows(const T* x, T* y, int64_t length, int64_t width, int64_t step, Combine combine) {
  if (width == 1) {
    T total = *y;
    for (int64_t row = 1; row < length; ++row) y[row * step] = total = combine(total, x[(row - 1) * step]);
    return;
  }
  for (int64_t row = 1; row < length; ++row, x += step, y += step) {
    for (int64_t i = 0; i < width; ++i) y[step + i] = combine(y[i], x[i]);
  }
}

class Cumulative final : public WideningOp {
 public:
  Cumulative(bool is_product, const Attributes& attributes)
      : is_product_(is_product),
        exclusive_(attributes.get<bool>("exclusive", false)),
        reverse_(attributes.get<bool>("reverse", false)) {}

  std::string_view name() const override { return is_product_ ? "CumProd" : "CumSum"; }

  void rules(Rules& r) const override {
    const auto [x, axis] = r.inputs<2>();
    r.one_of(x.dtype, kFloats | kIndices | DTypeSet{DType::uint32, DType::uint64});
    r.at_least(x.rank, 1);
    expect_one_integer(r, axis);
    r.alike(r.output(), x);
  }

 private:
  void compute(Context& c) const override {
    const DType dtype = c.input(0).dtype();
    if (kFloats.contains(dtype)) return dispatch_float(dtype, [&]<class T>() { accumulate<T>(c); });
    // Unsigned arithmetic gives the same bits as signed.
    size_of(dtype) == 4 ? accumulate<uint32_t>(c) : accumulate<uint64_t>(c);
  }

  template <class T>
  void accumulate(Context& c) const {
    constexpr int64_t kStrip = 1024;
    const Tensor& input = c.input(0);
    const auto view = kernels::AxisView::of(input.shape(), normalize_axis(integer_at(c.input(1), 0), input.rank()));
    const int64_t strips = ceil_div(view.inner, kStrip);
    const int64_t step = reverse_ ? -view.inner : view.inner;
    const T* x = reinterpret_cast<const T*>(input.raw());
    T* y = reinterpret_cast<T*>(c.output().raw());
    const int64_t cost = view.length * std::min(view.inner, kStrip);
    c.pool().for_ranges(view.outer * strips, cost, [&](int64_t begin, int64_t end, Scratch&) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % strips * kStrip;
        const int64_t width = std::min(kStrip, view.inner - column);
        const int64_t first = (task / strips * view.length + (reverse_ ? view.length - 1 : 0)) * view.inner + column;
        exclusive_ ? std::fill_n(y + first, width, T(is_product_)) : std::copy_n(x + first, width, y + first);
        if (view.length == 1) continue;
        const T* terms = x + first + (exclusive_ ? 0 : step);
        is_product_ ? accumulate_rows(terms, y + first, view.length, width, step, kernels::wrapping_mul)
                    : accumulate_rows(terms, y + first, view.length, width, step, kernels::wrapping_add);
      }
    });
  }

  bool is_product_;
  bool exclusive_;
  bool reverse_;
};

}  // namespace

void register_cumulative(Registry& registry) {
  registry.add<Cumulative>("CumSum", false);
  registry.add<Cumulative>("CumProd", true);
}

}  // namespace tinfer
