#include "ops/image/resampling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/axis.hpp"
#include "kernels/copy.hpp"
#include "kernels/interpolate.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

/// Where an output position lies in the input.
double source_coordinate(Resampling::Mapping mapping, const ResampledAxis& axis, int64_t position) {
  using enum Resampling::Mapping;
  const auto input = static_cast<double>(axis.input);
  const auto at = static_cast<double>(position);
  const double centre = (at + 0.5) * input / axis.extent;
  switch (mapping) {
    case half_pixel: return centre - 0.5;
    case symmetric: return centre - 0.5 + input / 2 * (1 - static_cast<double>(axis.output) / axis.extent);
    case pytorch: return axis.output > 1 ? centre - 0.5 : 0;
    case align_corners: return axis.output > 1 ? at * (input - 1) / (axis.extent - 1) : 0;
    case asymmetric: return at * input / axis.extent;
    case pixel_centres: return centre;
    case crop: break;
  }
  const double fraction = axis.output > 1 ? at / (axis.extent - 1) : 0.5;
  return (axis.start * (1 - fraction) + axis.end * fraction) * (input - 1);
}

double coarse_coordinate(const Resampling& how, const ResampledAxis& axis, int64_t position) {
  using enum Resampling::Mapping;
  const int64_t ends = how.mapping == align_corners && axis.output > 1 ? 1 : 0;
  const float scale = static_cast<float>(axis.input - ends) / static_cast<float>(axis.output - ends);
  const float offset = how.mapping == half_pixel || how.mapping == pixel_centres ? 0.5F : 0;
  const double coordinate =
      double{(static_cast<float>(position) + offset) * scale} - (how.mapping == half_pixel ? 0.5 : 0);
  return how.mode == Resampling::Mode::cubic ? std::nearbyint(coordinate * 1024) / 1024 : coordinate;
}

/// The same, but never NaN or far outside the input, as that of a crop may be.
double bounded_coordinate(const Resampling& how, const ResampledAxis& axis, int64_t position) {
  const double coordinate =
      how.coarse_coordinates ? coarse_coordinate(how, axis, position) : source_coordinate(how.mapping, axis, position);
  return coordinate > -1 ? std::min(coordinate, static_cast<double>(axis.input)) : -1;
}

int64_t nearest_source(const Resampling& how, const ResampledAxis& axis, int64_t position) {
  using enum Resampling::Rounding;
  // A scale has only the digits of a float32, so a coordinate that misses a tie by less is meant to be one.
  const double exact = bounded_coordinate(how, axis, position);
  const double coordinate = exact < (1 << 20) ? static_cast<float>(exact) : exact;
  const bool up =
      how.rounding == half_down || how.rounding == ceil || (how.rounding == floor_unless_shrinking && axis.scale() < 1);
  const double shift = how.rounding == half_down || how.rounding == half_up ? 0.5 : 0;
  const double rounded = up ? std::ceil(coordinate - shift) : std::floor(coordinate + shift);
  return std::clamp<int64_t>(static_cast<int64_t>(rounded), 0, axis.input - 1);
}

/// The positions as `stretch_elements` takes them, or null if they do not only stretch a row.
const int32_t* stretching_positions(std::span<const int64_t> positions, Scratch& scratch) {
  const auto jumps = [](int64_t a, int64_t b) { return b != a && b != a + 1; };
  if (positions.back() > INT32_MAX || std::ranges::adjacent_find(positions, jumps) != positions.end()) return nullptr;
  int32_t* narrow = scratch.take<int32_t>(std::ssize(positions));
  std::ranges::transform(positions, narrow, [](int64_t position) { return static_cast<int32_t>(position); });
  return narrow;
}

/// Copies in one pass. A row runs along the last resampled axis, and its items are blocks of the axes after that.
void resample_nearest(const Resampling& how, const Tensor& x, std::span<const ResampledAxis> axes, Tensor& y,
                      ThreadPool& pool) {
  const Strides strides = dense_strides(x.shape());
  std::array<int64_t*, kMaxRank> offsets{};
  for (const ResampledAxis& axis : axes) {
    offsets[axis.axis] = pool.scratch().take<int64_t>(axis.output);
    for (int64_t i = 0; i < axis.output; ++i) offsets[axis.axis][i] = nearest_source(how, axis, i) * strides[axis.axis];
  }
  const int last = std::ranges::max(axes, {}, &ResampledAxis::axis).axis;
  const auto source_of_row = [&](const Shape& index) {
    int64_t offset = 0;
    for (int axis = 0; axis < last; ++axis)
      offset += offsets[axis] ? offsets[axis][index[axis]] : index[axis] * strides[axis];
    return offset;
  };
  const auto view = kernels::AxisView::of(y.shape(), last);
  const int32_t* stretching =
      view.inner == 1 ? stretching_positions({offsets[last], offsets[last] + view.length}, pool.scratch()) : nullptr;
  dispatch_size(x.dtype(), [&]<class T>() {
    pool.for_ranges(view.outer, view.length * view.inner, [&](int64_t begin, int64_t end, Scratch&) {
      const auto [rows, length, block] = view;
      const int64_t* items = offsets[last];
      const T* previous = nullptr;
      Shape index = y.shape();
      for (int64_t axis = last - 1, rest = begin; axis >= 0; rest /= y.shape()[axis--])
        index[axis] = rest % y.shape()[axis];
      for (int64_t row = begin; row < end; ++row) {
        const T* from = reinterpret_cast<const T*>(x.raw()) + source_of_row(index);
        for (int axis = last - 1; axis >= 0 && ++index[axis] == y.shape()[axis]; --axis) index[axis] = 0;
        T* to = reinterpret_cast<T*>(y.raw()) + row * length * block;
        if (stretching && sizeof(T) == sizeof(float)) {
          kernels::stretch_elements(reinterpret_cast<const float*>(from), stretching, length,
                                    reinterpret_cast<float*>(to));
        } else if (std::exchange(previous, from) == from) {
          std::copy_n(to - length * block, length * block, to);
        } else if (block == 1) {
#pragma GCC unroll 4
          for (int64_t i = 0; i < length; ++i) to[i] = from[items[i]];
        } else {
          for (int64_t i = 0; i < length; ++i) std::copy_n(from + items[i], block, to + i * block);
        }
      }
    });
  });
}

template <class T>
kernels::TapTable<T> filter_taps(const Resampling& how, const ResampledAxis& axis, Scratch& scratch) {
  kernels::expect_tap_positions(axis.input);
  const bool cubic = how.mode == Resampling::Mode::cubic;
  const double squeeze = how.antialias ? std::min(axis.scale(), 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((cubic ? 2 : 1) / squeeze));
  kernels::TapTable<T> table(2 * reach, axis.output, scratch);
  double* weights = scratch.take<double>(table.taps);
  for (int64_t point = 0; point < axis.output; ++point) {
    const double coordinate = bounded_coordinate(how, axis, point);
    const int64_t first = static_cast<int64_t>(std::floor(coordinate)) + 1 - reach;
    double total = 0;
    for (int64_t tap = 0; tap < table.taps; ++tap) {
      const double distance = std::abs(static_cast<double>(first + tap) - coordinate) * squeeze;
      weights[tap] =
          cubic ? kernels::cubic_weight<double>(distance, how.cubic_coefficient) : std::max(1 - distance, 0.0);
      if (how.exclude_outside && (first + tap < 0 || first + tap >= axis.input)) weights[tap] = 0;
      total += weights[tap];
    }
    for (int64_t tap = 0; tap < table.taps; ++tap) {
      const int64_t position = std::clamp<int64_t>(first + tap, 0, axis.input - 1);
      table.set(tap, point, weights[tap] == 0 ? kernels::kOutside : position, static_cast<T>(weights[tap] / total));
    }
  }
  return table;
}

template <class T>
void filter_axis(const kernels::TapTable<T>& table, kernels::AxisView view, const T* x, T* y, ThreadPool& pool) {
  const int64_t points = table.points;
  if (view.inner == 1) {
    return pool.for_ranges(view.outer, points * table.taps, [&](int64_t begin, int64_t end, Scratch&) {
      for (int64_t row = begin; row < end; ++row) {
        kernels::interpolate_elements(table, x + row * view.length, y + row * points);
      }
    });
  }
  pool.for_ranges(view.outer * points, view.inner * table.taps, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t row = begin / points; row * points < end; ++row) {
      kernels::interpolate_blocks(table, std::max<int64_t>(begin - row * points, 0),
                                  std::min(end - row * points, points), view.inner, x + row * view.length * view.inner,
                                  y + row * points * view.inner);
    }
  });
}

/// Filters one axis after another. The innermost is the slowest, so it is done when there is least data.
void resample_smoothly(const Resampling& how, const Tensor& x, std::span<ResampledAxis> axes, Tensor& y,
                       ThreadPool& pool) {
  std::ranges::sort(axes, {},
                    [](const ResampledAxis& a) { return a.output < a.input ? a.axis : 2 * kMaxRank - a.axis; });
  dispatch_float(x.dtype(), [&]<class T>() {
    Shape shape = x.shape();
    const T* from = x.data<T>();
    for (const ResampledAxis& axis : axes) {
      const auto view = kernels::AxisView::of(shape, axis.axis);
      shape[axis.axis] = axis.output;
      T* to = &axis == &axes.back() ? y.data<T>() : pool.scratch().take<T>(shape.product());
      filter_axis(filter_taps<T>(how, axis, pool.scratch()), view, from, to, pool);
      from = to;
    }
  });
}

/// For the types that have no kernel. Integers are rounded to the nearest that their type has.
void resample_widened(const Resampling& how, const Tensor& x, std::span<ResampledAxis> axes, Tensor& y,
                      ThreadPool& pool) {
  Tensor wide(size_of(x.dtype()) <= 2 ? DType::float32 : DType::float64, y.shape());
  resample_smoothly(how, x.cast(wide.dtype()), axes, wide, pool);
  if (!kIntegers.contains(y.dtype())) return y.assign(wide.cast(y.dtype()));
  dispatch_integer(y.dtype(), [&]<class T>() {
    using Wide = std::conditional_t<sizeof(T) <= 2, float, double>;
    using Limits = std::numeric_limits<T>;
    std::ranges::transform(wide.values<Wide>(), y.data<T>(), [](Wide value) {
      if (!(value > static_cast<Wide>(Limits::min()))) return Limits::min();
      return value < static_cast<Wide>(Limits::max()) ? static_cast<T>(std::rint(value)) : Limits::max();
    });
  });
}

/// Overwrites what a crop took from outside the input.
void extrapolate(const Resampling& how, const ResampledAxis& axis, Tensor& y, ThreadPool& pool) {
  const Tensor value =
      y.dtype() == DType::string ? kernels::zero_of(y.dtype()) : Tensor::scalar(how.extrapolation).cast(y.dtype());
  Shape slab = y.shape();
  slab[axis.axis] = 1;
  for (int64_t position = 0; position < axis.output; ++position) {
    const double coordinate = source_coordinate(how.mapping, axis, position);
    if (coordinate >= 0 && coordinate <= static_cast<double>(axis.input - 1)) continue;
    kernels::copy(slab, value, kernels::Placement::repeated(slab), y,
                  kernels::Placement::dense(y.shape()).moved(axis.axis, position), pool);
  }
}

}  // namespace

Resampling Resampling::read(const Attributes& attributes) {
  return {.mode = attributes.choice<Mode>("mode", {"nearest", "linear", "cubic"}),
          .mapping =
              attributes.choice<Mapping>("coordinate_transformation_mode",
                                         {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                          "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"}),
          .rounding = attributes.choice<Rounding>(
              "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "floor_unless_shrinking"}),
          .antialias = attributes.get<bool>("antialias", false),
          .exclude_outside = attributes.get<bool>("exclude_outside", false),
          .coarse_coordinates = attributes.get<bool>("coarse_coordinates", false),
          .cubic_coefficient = attributes.get<float>("cubic_coeff_a", -0.75F),
          .extrapolation = attributes.get<float>("extrapolation_value", 0)};
}

void Resampling::apply(const Tensor& x, std::span<ResampledAxis> axes, Tensor& y, ThreadPool& pool) const {
  if (axes.empty()) return y.assign(x);
  const Scratch::Frame frame(pool.scratch());
  if (mode == Mode::nearest) {
    resample_nearest(*this, x, axes, y, pool);
  } else if (kNativeFloats.contains(x.dtype())) {
    resample_smoothly(*this, x, axes, y, pool);
  } else {
    resample_widened(*this, x, axes, y, pool);
  }
  if (mapping != Mapping::crop) return;
  for (const ResampledAxis& axis : axes) extrapolate(*this, axis, y, pool);
}

}  // namespace tinfer
