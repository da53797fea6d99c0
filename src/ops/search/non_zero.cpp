// The operators that look for the true elements of a mask.
#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "kernels/axis.hpp"
#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/search/complex.hpp"

namespace tinfer {
namespace {

/// Lists where `mask` is true, and returns how often. `positions` has room for `length`.
int64_t list_true_positions(const std::byte* mask, int64_t length, int64_t* positions) {
  constexpr int64_t kWord = sizeof(uint64_t);
  int64_t count = 0;
  const auto visit = [&](int64_t position) {
    positions[count] = position;  // Overwritten unless it counts, which spares a branch that could not be predicted.
    count += mask[position] != std::byte{0};
  };
  int64_t first = 0;
  for (; first + kWord <= length; first += kWord) {
    uint64_t word = 0;
    std::memcpy(&word, mask + first, kWord);
    if (word == 0) continue;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kWord; ++i) visit(first + i);
  }
  for (; first < length; ++first) visit(first);
  return count;
}

int64_t count_true(const Tensor& mask) {
  constexpr int64_t kBlock = 240;  // A count that fits in a byte vectorises best.
  const std::byte* bytes = mask.raw();
  int64_t total = 0;
  for (int64_t first = 0; first < mask.size(); first += kBlock) {
    const int64_t end = std::min(first + kBlock, mask.size());
    uint8_t count = 0;
    for (int64_t i = first; i < end; ++i) count += bytes[i] != std::byte{0};
    total += count;
  }
  return total;
}

Tensor non_zero_mask(const Tensor& x) {
  const Tensor parts = complex_as_pairs(x);
  if (x.dtype() != DType::string && parts.dtype() == x.dtype()) return x.cast(DType::boolean);
  Tensor mask(DType::boolean, x.shape());
  if (x.dtype() == DType::string) {
    std::ranges::transform(x.values<std::string>(), mask.data<bool>(), [](const auto& text) { return !text.empty(); });
  } else {
    const Tensor pairs = parts.cast(DType::boolean);
    for (int64_t i = 0; i < x.size(); ++i)
      mask.data<bool>()[i] = pairs.data<bool>()[2 * i] || pairs.data<bool>()[2 * i + 1];
  }
  return mask;
}

class NonZero final : public Op {
 public:
  std::string_view name() const override { return "NonZero"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    const Term y = r.output();
    r.equal(y.dtype, DType::int64);
    r.equal(y.rank, 2);
    r.given(x.rank, [&](int rank) { r.equal(y.shape[0], rank); });
  }

  void eval(Context& c) const override {
    const Tensor mask = non_zero_mask(c.input(0));
    const Shape& shape = mask.shape();
    const int64_t total = count_true(mask);
    Tensor& y = c.allocate(0, {shape.rank(), total});
    if (y.size() == 0) return;

    constexpr int64_t kPiece = 2048;
    int64_t columns[kPiece];
    const int last = shape.rank() - 1;
    Shape row = shape;
    std::ranges::fill(row, 0);
    int64_t* next = y.data<int64_t>();
    for (int64_t start = 0; start < mask.size(); start += shape[last]) {
      for (int64_t first = 0; first < shape[last]; first += kPiece) {
        const int64_t count =
            list_true_positions(mask.raw() + start + first, std::min(kPiece, shape[last] - first), columns);
        for (int axis = 0; axis < last; ++axis) std::fill_n(next + axis * total, count, row[axis]);
        std::transform(columns, columns + count, next + last * total, [=](int64_t column) { return first + column; });
        next += count;
      }
      for (int axis = last - 1; axis >= 0 && ++row[axis] == shape[axis]; --axis) row[axis] = 0;
    }
  }
};

/// The slices across an axis, or the elements, for which a condition is true. It may be shorter than they are many.
class Compress final : public Op {
 public:
  explicit Compress(const Attributes& attributes) : axis_(attributes.find<int64_t>("axis")) {}

  std::string_view name() const override { return "Compress"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<2>()[0];
    const Term condition = r.input(1);
    const Term y = r.output();
    r.equal(condition.dtype, DType::boolean);
    r.equal(condition.rank, 1);
    r.equal(y.dtype, x.dtype);
    axis_ ? r.equal(y.rank, x.rank) : r.equal(y.rank, 1);
    r.given(y.rank, [&](int rank) {
      const int along = normalize_axis(axis_.value_or(0), rank);
      for (int axis = 0; axis < rank; ++axis) {
        if (axis != along) r.equal(y.shape[axis], x.shape[axis]);
      }
      if (const Tensor& known = condition.fact().constant; known.defined()) r.equal(y.shape[along], count_true(known));
    });
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    const Tensor& condition = c.input(1);
    Shape shape = axis_ ? x.shape() : Shape{x.size()};
    const int axis = normalize_axis(axis_.value_or(0), shape.rank());
    const auto view = kernels::AxisView::of(shape, axis);

    const Scratch::Frame frame(c.pool().scratch());
    auto* positions = c.pool().scratch().take<int64_t>(condition.size());
    const std::span kept(positions, list_true_positions(condition.raw(), condition.size(), positions));
    if (!kept.empty() && kept.back() >= view.length) {
      fail("the condition is true at {}, past an axis of size {}", kept.back(), view.length);
    }
    if (view.inner != 1) {
      for (int64_t& position : kept) position *= view.inner;
    }
    shape[axis] = std::ssize(kept);
    kernels::gather_blocks(x, kept, view.inner, view.length * view.inner, c.allocate(0, shape), c.pool());
  }

 private:
  std::optional<int64_t> axis_;
};

}  // namespace

void register_non_zero(Registry& registry) {
  registry.add<NonZero>("NonZero");
  registry.add<Compress>("Compress");
}

}  // namespace tinfer
