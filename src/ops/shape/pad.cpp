#include "ops/shape/pad.hpp"

#include <algorithm>

#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

/// A box of finished output, which starts as the input's elements and grows one axis at a time.
class PaddedBox {
 public:
  PaddedBox(Tensor& y, Pad::Mode mode, const Tensor& constant, ThreadPool& pool)
      : y_(y), mode_(mode), constant_(constant), pool_(pool), corner_(kernels::Placement::dense(y.shape())) {}

  void start(const Tensor& x, const kernels::Placement& from, const Shape& shape, const Shape& position) {
    shape_ = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) corner_ = corner_.moved(axis, position[axis]);
    kernels::copy(shape_, x, from, y_, corner_, pool_);
  }

  void grow(int axis, int64_t before) {
    const int64_t size = shape_[axis];
    fill_border(axis, corner_, -1, before);
    fill_border(axis, corner_.moved(axis, size - 1), 1, y_.shape()[axis] - before - size);
    corner_ = corner_.moved(axis, -before);
    shape_[axis] = y_.shape()[axis];
  }

 private:
  /// Fills `width` positions beyond `edge`, in the given direction. A border wider than the box takes several copies.
  void fill_border(int axis, kernels::Placement edge, int direction, int64_t width) const {
    const int64_t size = shape_[axis];
    const Pad::Mode mode = size == 1 && mode_ != Pad::Mode::constant ? Pad::Mode::edge : mode_;
    const int64_t longest = mode == Pad::Mode::reflect ? size - 1 : mode >= Pad::Mode::wrap ? size : width;
    for (Shape part = shape_; width > 0; width -= part[axis]) {
      part[axis] = std::min(width, longest);
      const int64_t first = direction > 0 ? 1 : -part[axis];
      kernels::Placement from = edge;
      if (mode == Pad::Mode::constant) from = kernels::Placement::repeated(part);
      if (mode == Pad::Mode::edge) from.strides[axis] = 0;
      if (mode == Pad::Mode::wrap) from = edge.moved(axis, first - direction * size);
      if (mode == Pad::Mode::reflect || mode == Pad::Mode::symmetric) {
        from = edge.moved(axis, (mode == Pad::Mode::symmetric ? direction : 0) - first);
        from.strides[axis] *= -1;
      }
      kernels::copy(part, mode == Pad::Mode::constant ? constant_ : y_, from, y_, edge.moved(axis, first), pool_);
      edge = edge.moved(axis, direction * part[axis]);
    }
  }

  Tensor& y_;
  Pad::Mode mode_;
  const Tensor& constant_;
  ThreadPool& pool_;
  kernels::Placement corner_;
  Shape shape_;
};

}  // namespace

void Pad::rules(Rules& r) const {
  const auto [x, pads, constant, axes] = r.inputs<4>(2);
  const Term y = r.output();
  r.equal(y.dtype, x.dtype);
  r.equal(constant.dtype, x.dtype);
  expect_integer_list(r, pads);
  expect_integer_list(r, axes);
  if (const auto count = pads.shape[0].constant(); count && !axes && *count <= 2 * kMaxRank) {
    r.equal(x.rank, static_cast<int>(*count / 2));
  }
  r.equal(y.rank, x.rank);
  r.given(x.rank, [&](int rank) {
    r.given(axes.ints().otherwise(leading_axes(rank)), pads.elements(), [&](const Ints& list, const Dims& widths) {
      require(widths.size() == 2 * list.size(), "there are {} pads for {} axes", widths.size(), list.size());
      to_axis_set(list, rank);
      Dims growth(rank, 0);
      for (size_t i = 0; i < list.size(); ++i)
        growth[normalize_axis(list[i], rank)] = widths[i] + widths[list.size() + i];
      for (int axis = 0; axis < rank; ++axis) {
        r.equal(y.shape[axis], x.shape[axis] + growth[axis]);
        if (!x.shape[axis].known()) r.equal(x.shape[axis], y.shape[axis] - growth[axis]);
        r.at_most(0, y.shape[axis]);
      }
    });
  });
}

void Pad::eval(Context& c) const {
  const Tensor& x = c.input(0);
  const Tensor& pads = c.input(1);
  Tensor& y = c.output();
  const bool has_constant = c.has_input(2) && c.input(2).size() > 0;
  require(!has_constant || c.input(2).size() == 1, "the constant is {}, expected one element", c.value(2));
  const Tensor& constant = has_constant ? c.input(2) : kernels::zero_of(x.dtype());

  Shape kept = x.shape();
  Shape before = kernels::Placement::repeated(kept).strides;
  auto from = kernels::Placement::dense(x.shape());
  const int64_t count = pads.size() / 2;
  for (int64_t i = 0; i < count; ++i) {
    const int axis = normalize_axis(c.has_input(3) ? integer_at(c.input(3), i) : i, x.rank());
    const int64_t front = integer_at(pads, i);
    kept[axis] += std::min<int64_t>(front, 0) + std::min<int64_t>(integer_at(pads, count + i), 0);
    if (kept[axis] > 0 && front < 0) from = from.moved(axis, -front);
    before[axis] = std::max<int64_t>(front, 0);
  }
  if (std::ranges::any_of(kept, [](int64_t size) { return size <= 0; })) {
    require(mode_ == Mode::constant, "nothing is left of {} to pad with", x);
    return kernels::copy(constant, kernels::Placement::repeated(kept), y, c.pool());
  }

  PaddedBox box(y, mode_, constant, c.pool());
  box.start(x, from, kept, before);
  for (int axis = x.rank() - 1; axis >= 0; --axis) box.grow(axis, before[axis]);
}

void register_pad(Registry& registry) { registry.add<Pad>("Pad"); }

}  // namespace tinfer
