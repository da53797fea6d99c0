#include <algorithm>
#include <cmath>

#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

/// The only element, if it is known to be a whole number. Exporters often cast sizes to floats for a range.
Dim whole_number_in(const Fact& fact) {
  if (fact.elements && fact.elements->size() == 1) return fact.elements->front();
  const std::optional<double> value = fact.scalar();
  if (value && std::abs(*value) < 0x1p53 && *value == std::trunc(*value)) return static_cast<int64_t>(*value);
  return {};
}

int64_t fractional_range_length(double start, double limit, double delta) {
  const double length = std::ceil((limit - start) / delta);
  require(length < 0x1p62, "the range from {} to {} by {} has no end", start, limit, delta);
  return static_cast<int64_t>(std::max(length, 0.0));
}

class RangeOp final : public WideningOp {
 public:
  explicit RangeOp(const Attributes& attributes) {
    attributes.find<DType>("stash_type");  // No rounding accumulates, since each element is computed on its own.
  }

  std::string_view name() const override { return "Range"; }

  void rules(Rules& r) const override {
    const auto [start, limit, delta] = r.inputs<3>();
    const Term y = r.output();
    for (const Term& bound : {start, limit, delta}) {
      r.equal(bound.dtype, y.dtype);
      expect_one_element(r, bound);
    }
    r.one_of(y.dtype, kFloats | kIndices | DTypeSet{DType::int16});
    r.equal(y.rank, 1);

    const Dim first = whole_number_in(start.fact());
    const Dim step = whole_number_in(delta.fact());
    require(!step.is(0), "the delta is 0");
    const Dim length = max(ceil_div(whole_number_in(limit.fact()) - first, step), 0);
    if (length.known()) return state_whole_numbers(r, y, first, step, length);
    r.given(start.tensor(), limit.tensor(), delta.tensor(),
            [&](const Tensor& from, const Tensor& to, const Tensor& by) {
              r.equal(y.shape[0], fractional_range_length(from.item<double>(), to.item<double>(), by.item<double>()));
            });
  }

 private:
  static void state_whole_numbers(Rules& r, Term y, const Dim& first, const Dim& step, const Dim& length) {
    r.equal(y.shape[0], length);
    const std::optional<int64_t> count = length.constant();
    if (!count || *count > kMaxSymbolicElements || !kSigned.contains(y.fact().dtype)) return;
    Dims elements;
    for (int64_t i = 0; i < *count; ++i) elements.push_back(first + step * i);
    r.set_elements(y, elements);
  }

  void compute(Context& c) const override {
    Tensor& y = c.output();
    dispatch<int64_t, int32_t, int16_t, float, double>(y.dtype(), [&]<class T>() {
      // Unsigned, because `i * delta` may overflow where the sum does not.
      using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
      const auto start = static_cast<Wide>(*c.input(0).data<T>());
      const auto delta = static_cast<Wide>(*c.input(2).data<T>());
      const std::span<T> values = y.values<T>();
      for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = static_cast<T>(start + static_cast<Wide>(i) * delta);
    });
  }
};

}  // namespace

void register_range(Registry& registry) { registry.add<RangeOp>("Range"); }

}  // namespace tinfer
