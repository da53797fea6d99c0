#include "kernels/reduce.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/convert.hpp"
#include "kernels/binary.hpp"
#include "kernels/find.hpp"
#include "kernels/fold.hpp"
#include "kernels/unary.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer::kernels {
namespace {

// The most elements that one leaf of the tree folds, along a row and down a column.
constexpr int64_t kLeafLength = 4096;
constexpr int64_t kLeafRows = 128;
// The columns folded together: their totals fit the first-level cache.
constexpr int64_t kLeafColumns = 1024;

/// How the results of `kind` are folded further.
Fold continuation_of(Fold kind) {
  return kind == Fold::sum_of_sizes || kind == Fold::sum_of_squares ? Fold::sum : kind;
}

template <class T>
void fold_axis(ThreadPool& pool, Fold kind, const T* x, AxisView view, T* y) {
  const int64_t length = view.length;
  const int64_t inner = view.inner;
  const int64_t leaf = std::min(length, inner == 1 ? kLeafLength : kLeafRows);
  if (inner == 1 && leaf == length) {
    return pool.for_ranges(view.outer, length, [&](int64_t begin, int64_t end, Scratch&) {
      fold(kind, {.rows = end - begin, .columns = length, .stride = length}, x + begin * length, y + begin);
    });
  }

  const int64_t leaves = ceil_div(length, leaf);
  const int64_t strips = ceil_div(inner, kLeafColumns);
  T* partial = leaves == 1 ? y : pool.scratch().take<T>(view.outer * leaves * inner);
  const int64_t cost = leaf * std::min(inner, kLeafColumns);
  pool.for_ranges(view.outer * leaves * strips, cost, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t result_row = task / strips;
      const int64_t column = task % strips * kLeafColumns;
      const int64_t first = result_row % leaves * leaf;
      const int64_t count = std::min(leaf, length - first);
      const FoldBlock along{.rows = 1, .columns = count, .stride = count};
      const FoldBlock down{
          .rows = count, .columns = std::min(kLeafColumns, inner - column), .stride = inner, .down = true};
      fold(kind, inner == 1 ? along : down, x + (result_row / leaves * length + first) * inner + column,
           partial + result_row * inner + column);
    }
  });
  if (leaves > 1) fold_axis(pool, continuation_of(kind), partial, {view.outer, leaves, inner}, y);
}

/// Folds each run of neighbouring axes in turn, the innermost first.
template <class T>
void fold_axes(ThreadPool& pool, Fold kind, const T* x, Shape shape, AxisSet axes, T* y) {
  if (axes.none()) return fold_axis(pool, kind, x, {.inner = shape.product()}, y);
  int last = shape.rank();
  while (!axes[last - 1]) --last;
  int first = last;
  while (first > 0 && (axes[first - 1] || shape[first - 1] == 1)) axes.reset(--first);

  const AxisView view = AxisView::of(shape, first, last);
  if (axes.none()) return fold_axis(pool, kind, x, view, y);
  T* partial = pool.scratch().take<T>(view.outer * view.inner);
  fold_axis(pool, kind, x, view, partial);
  std::fill(shape.begin() + first, shape.begin() + last, 1);
  fold_axes(pool, continuation_of(kind), partial, shape, axes, y);
}

Fold fold_for(Reduction reduction) {
  // clang-format off
  switch (reduction) {
    case Reduction::product:    return Fold::product;
    case Reduction::min:        return Fold::min;
    case Reduction::max:        return Fold::max;
    case Reduction::l1:         return Fold::sum_of_sizes;
    case Reduction::l2:
    case Reduction::sum_square: return Fold::sum_of_squares;
    default:                    return Fold::sum;
  }
  // clang-format on
}

/// One of the types that can be folded, which holds every value of `dtype`.
DType fold_carrier(DType dtype) {
  if (kFloats.contains(dtype)) return dtype == DType::float64 ? dtype : DType::float32;
  return dtype == DType::uint64 ? dtype : DType::int64;
}

template <class Body>
void dispatch_carrier(DType dtype, const Body& body) {
  dispatch<float, double, int64_t, uint64_t>(dtype, body);
}

/// The result of reducing no elements.
Tensor empty_reduction(Reduction reduction, DType dtype) {
  const bool is_min = reduction == Reduction::min;
  if (dtype == DType::boolean) return Tensor::scalar(is_min);
  if (reduction == Reduction::product) return Tensor::scalar(1.0);
  if (reduction == Reduction::mean) return Tensor::scalar<double>(NAN);
  if (reduction == Reduction::log_sum || reduction == Reduction::log_sum_exp) return Tensor::scalar<double>(-INFINITY);
  if (!is_min && reduction != Reduction::max) return Tensor::scalar(0.0);
  if (kFloats.contains(dtype)) return Tensor::scalar<double>(is_min ? INFINITY : -INFINITY);
  // An integer's lowest value is the complement of its highest.
  const uint64_t highest = ~uint64_t{0} >> (64 - bits_of(dtype) + (kSigned.contains(dtype) ? 1 : 0));
  return Tensor::scalar(is_min ? highest : ~highest);
}

/// Shifts by the largest element, so that no exponential overflows.
void reduce_log_sum_exp(ThreadPool& pool, const Tensor& x, AxisSet axes, Tensor& y) {
  Shape kept = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) kept[axis] = axes[axis] ? 1 : kept[axis];
  Tensor shift(x.dtype(), kept);
  reduce(pool, Reduction::max, x, axes, shift);
  dispatch_float(x.dtype(), [&]<class T>() {
    std::ranges::replace_if(shift.values<T>(), [](T value) { return std::isinf(value); }, T{0});
  });
  Tensor terms(x.dtype(), x.shape());
  binary(pool, BinaryFunction::sub, x, shift, terms);
  unary(pool, {UnaryFunction::Kind::exp}, terms, terms);
  reduce(pool, Reduction::log_sum, terms, axes, y);
  binary(pool, BinaryFunction::add, y, shift.reshaped(y.shape()), y);
}

}  // namespace

void reduce(ThreadPool& pool, Reduction reduction, const Tensor& x, AxisSet axes, Tensor& y) {
  using enum Reduction;
  if (x.size() == 0) {
    const Tensor value = empty_reduction(reduction, x.dtype()).cast(y.dtype());
    for (int64_t i = 0; i < y.size(); ++i) std::copy_n(value.raw(), value.bytes(), y.raw() + i * value.bytes());
    return;
  }
  const bool needs_reals = reduction == l2 || reduction == log_sum || reduction == log_sum_exp;
  const DType carrier = needs_reals && !kFloats.contains(x.dtype()) ? DType::float64 : fold_carrier(x.dtype());
  if (carrier != x.dtype()) {
    Tensor wide(carrier, y.shape());
    reduce(pool, reduction, x.cast(carrier), axes, wide);
    return convert(carrier, wide.raw(), y.dtype(), y.raw(), y.size());
  }
  if (reduction == log_sum_exp) return reduce_log_sum_exp(pool, x, axes, y);

  dispatch_carrier(carrier, [&]<class T>() {
    const Scratch::Frame frame(pool.scratch());
    fold_axes(pool, fold_for(reduction), x.data<T>(), x.shape(), axes, y.data<T>());
    const int64_t terms = x.size() / y.size();
    const auto count = static_cast<T>(terms);
    if (reduction == mean) binary(pool, BinaryFunction::div, y, Tensor::view(carrier, {}, &count), y);
  });
  if (reduction == l2) unary(pool, {UnaryFunction::Kind::sqrt}, y, y);
  if (reduction == log_sum) unary(pool, {UnaryFunction::Kind::log}, y, y);
}

void find_extremes(ThreadPool& pool, Reduction min_or_max, bool last, const Tensor& x, AxisView view, int64_t* y) {
  if (x.size() == 0) return;
  const Tensor wide = x.cast(fold_carrier(x.dtype()));
  dispatch_carrier(wide.dtype(), [&]<class T>() {
    const Scratch::Frame frame(pool.scratch());
    T* extremes = pool.scratch().take<T>(view.outer * view.inner);
    fold_axis(pool, fold_for(min_or_max), wide.data<T>(), view, extremes);
    pool.for_ranges(view.outer * view.inner, view.length, [&](int64_t begin, int64_t end, Scratch&) {
      if (view.inner == 1 && view.length <= kShortSearch) {
        return find_in_short_rows(wide.data<T>() + begin * view.length, end - begin, view.length, extremes + begin,
                                  last, y + begin);
      }
      for (int64_t at = begin, column = begin % view.inner; at < end; column = 0) {
        const int64_t columns = std::min(view.inner - column, end - at);
        const T* values = wide.data<T>() + (at - column) * view.length + column;
        find_values(values, view.length, view.inner, extremes + at, columns, last, y + at);
        at += columns;
      }
    });
  });
}

}  // namespace tinfer::kernels
