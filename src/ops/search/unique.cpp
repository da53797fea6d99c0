#include <algorithm>
#include <unordered_map>

#include "kernels/axis.hpp"
#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/search/complex.hpp"
#include "ops/search/order.hpp"

namespace tinfer {
namespace {

/// The distinct ones among some items. Each item is spelt as bytes that compare as it does.
struct DistinctItems {
  DistinctItems(const std::vector<std::string_view>& items, bool sorted) {
    std::unordered_map<std::string_view, int64_t> numbers;
    for (const std::string_view item : items) {
      const auto [entry, is_new] = numbers.try_emplace(item, std::ssize(firsts));
      if (is_new) firsts.push_back(std::ssize(inverse));
      inverse.push_back(entry->second);
    }
    if (sorted) {
      std::ranges::sort(firsts, {}, [&](int64_t index) { return items[index]; });
      Ints renumbered(firsts.size());
      for (int64_t number = 0; number < std::ssize(firsts); ++number) renumbered[inverse[firsts[number]]] = number;
      for (int64_t& number : inverse) number = renumbered[number];
    }
    counts.resize(firsts.size());
    for (const int64_t number : inverse) ++counts[number];
  }

  Ints firsts;   ///< Where each occurs first.
  Ints inverse;  ///< Which of them each item is.
  Ints counts;
};

/// The order keys of the elements, with the most significant byte first. A complex number has two.
Tensor spell_elements(const Tensor& x) {
  Tensor numbers = complex_as_pairs(x);
  if (x.dtype() == DType::string) {
    const auto strings = x.values<std::string>();
    numbers = Tensor::of(DistinctItems({strings.begin(), strings.end()}, true).inverse);
  }
  const DType dtype = numbers.dtype();
  numbers = numbers.cast(kFloats.contains(dtype) ? DType::float64 : dtype == DType::uint64 ? dtype : DType::int64);
  Tensor keys(DType::uint64, {numbers.size()});
  dispatch<double, int64_t, uint64_t>(numbers.dtype(), [&]<class T>() {
    static_assert(std::endian::native == std::endian::little);
    std::ranges::transform(numbers.values<T>(), keys.data<uint64_t>(),
                           [](T value) { return __builtin_bswap64(order_key(value)); });
  });
  return keys;
}

DistinctItems find_distinct_slices(const Tensor& x, const kernels::AxisView& view, bool sorted, ThreadPool& pool) {
  const Tensor keys = spell_elements(x);
  const int64_t width = x.size() == 0 ? 0 : keys.size() / x.size() * view.inner;
  Tensor slices(DType::uint64, {view.length, view.outer, width});
  kernels::copy(keys, {.strides = {width, view.length * width, 1}}, slices, pool);
  const size_t bytes = view.outer * width * sizeof(uint64_t);
  std::vector<std::string_view> items(view.length);
  for (int64_t i = 0; i < view.length; ++i) items[i] = {reinterpret_cast<const char*>(slices.raw()) + i * bytes, bytes};
  return {items, sorted};
}

/// The distinct slices across an axis, or the distinct elements.
class Unique final : public Op {
 public:
  explicit Unique(const Attributes& attributes)
      : axis_(attributes.find<int64_t>("axis")), sorted_(attributes.get<bool>("sorted", true)) {}

  std::string_view name() const override { return "Unique"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    const Term y = r.output();
    const Term inverse = r.output(2);
    r.one_of(x.dtype, kNumbers | kBool | DTypeSet{DType::string, DType::complex64, DType::complex128});
    r.equal(y.dtype, x.dtype);
    axis_ ? r.equal(y.rank, x.rank) : r.equal(y.rank, 1);
    for (const Term& list : {r.output(1), inverse, r.output(3)}) {
      r.equal(list.dtype, DType::int64);
      r.equal(list.rank, 1);
    }
    r.given(x.shape, [&](const Dims& shape) {
      const int along = axis_ ? normalize_axis(*axis_, std::ssize(shape)) : 0;
      for (int axis = 0; axis_ && axis < std::ssize(shape); ++axis) {
        if (axis != along) r.equal(y.shape[axis], x.shape[axis]);
      }
      r.equal(inverse.shape[0], axis_ ? shape[along] : product(shape));
      for (const Term& list : {r.output(1), r.output(3)}) r.equal(list.shape[0], y.shape[along]);
    });
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    Shape shape = axis_ ? x.shape() : Shape{x.size()};
    const int axis = normalize_axis(axis_.value_or(0), shape.rank());
    const auto view = kernels::AxisView::of(shape, axis);
    DistinctItems distinct = find_distinct_slices(x, view, sorted_, c.pool());

    int output = 1;
    for (const Ints* list : {&distinct.firsts, &distinct.inverse, &distinct.counts}) {
      if (c.has_output(output)) std::ranges::copy(*list, c.allocate(output, {std::ssize(*list)}).data<int64_t>());
      ++output;
    }
    shape[axis] = std::ssize(distinct.firsts);
    for (int64_t& first : distinct.firsts) first *= view.inner;
    kernels::gather_blocks(x, distinct.firsts, view.inner, view.length * view.inner, c.allocate(0, shape), c.pool());
  }

 private:
  std::optional<int64_t> axis_;
  bool sorted_;
};

}  // namespace

void register_unique(Registry& registry) { registry.add<Unique>("Unique"); }

}  // namespace tinfer
