// GridSample, and AffineGrid, which makes a grid for it.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/arithmetic.hpp"
#include "kernels/interpolate.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

/// Inputs: images, and for each a grid of points from -1 to 1 whose coordinates start with the innermost axis.
class GridSample final : public WideningOp {
 public:
  explicit GridSample(const Attributes& attributes)
      : mode_(attributes.choice<Mode>("mode", {"linear", "nearest", "cubic"})),
        padding_(attributes.choice<Padding>("padding_mode", {"zeros", "border", "reflection"})),
        align_corners_(attributes.get<bool>("align_corners", false)) {}

  std::string_view name() const override { return "GridSample"; }

  void rules(Rules& r) const override {
    const auto [x, grid] = r.inputs<2>();
    const Term y = r.output();
    if (mode_ != Mode::nearest) r.one_of(x.dtype, kNumbers);
    r.one_of(grid.dtype, kFloats);
    r.equal(y.dtype, x.dtype);
    r.equal(grid.rank, x.rank);
    r.equal(y.rank, x.rank);
    r.at_least(x.rank, 3);
    r.given(x.rank, [&, x = x, grid = grid](int rank) {
      r.equal(grid.shape[0], x.shape[0]);
      r.equal(grid.shape[-1], rank - 2);
      for (int axis = 0; axis < rank; ++axis) r.equal(y.shape[axis], axis < 2 ? x.shape[axis] : grid.shape[axis - 1]);
    });
  }

 private:
  enum class Mode : uint8_t { linear, nearest, cubic };
  enum class Padding : uint8_t { zeros, border, reflection };

  int taps_per_axis() const { return mode_ == Mode::nearest ? 1 : mode_ == Mode::linear ? 2 : 4; }

  void compute(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    require(x.size() > 0, "cannot sample the empty shape {}", x.shape());
    kernels::expect_tap_positions(x.shape().product(2, x.rank()));
    if (x.dtype() == DType::float32 || x.dtype() == DType::float64) {
      dispatch_float(x.dtype(), [&]<class T>() { interpolate<T>(x, c.input(1).cast(x.dtype()), y, c.pool()); });
    } else if (mode_ == Mode::nearest) {
      pick(x, c.input(1).cast(DType::float64), y, c.pool());
    } else {
      Tensor wide(DType::float64, y.shape());
      interpolate<double>(x.cast(DType::float64), c.input(1).cast(DType::float64), wide, c.pool());
      y.assign(wide.cast(y.dtype()));
    }
  }

  template <class T>
  void interpolate(const Tensor& x, const Tensor& grid, Tensor& y, ThreadPool& pool) const {
    for_each_block<T>(x.shape(), grid, pool, [&](const kernels::TapTable<T>& table, int64_t from, int64_t to) {
      kernels::interpolate_elements(table, x.data<T>() + from, y.data<T>() + to);
    });
  }

  void pick(const Tensor& x, const Tensor& grid, Tensor& y, ThreadPool& pool) const {
    for_each_block<double>(
        x.shape(), grid, pool, [&](const kernels::TapTable<double>& table, int64_t from, int64_t to) {
          dispatch_size(x.dtype(), [&]<class T>() {
            const T* plane = reinterpret_cast<const T*>(x.raw()) + from;
            std::transform(table.positions, table.positions + table.points, reinterpret_cast<T*>(y.raw()) + to,
                           [&](int32_t position) { return position == kernels::kOutside ? T{} : plane[position]; });
          });
        });
  }

  /// Calls `body` for each channel of each block of points, with where its input plane and its results start.
  template <class T>
  void for_each_block(const Shape& shape, const Tensor& grid, ThreadPool& pool,
                      FunctionRef<void(const kernels::TapTable<T>&, int64_t from, int64_t to)> body) const {
    const int axes = shape.rank() - 2;
    const auto taps = static_cast<int64_t>(std::pow(taps_per_axis(), axes));
    const int64_t area = shape.product(2, shape.rank());
    const int64_t points = grid.shape().product(1, axes + 1);
    const int64_t block = std::max<int64_t>(8192 / taps, 1);
    const int64_t blocks = ceil_div(points, block);
    pool.for_each(shape[0] * blocks, [&](int64_t index, Scratch& scratch) {
      const int64_t image = index / blocks;
      const int64_t first = index % blocks * block;
      const int64_t count = std::min(block, points - first);
      const T* last = grid.data<T>() + (image * points + first) * axes + axes - 1;
      auto table = axis_taps(last, axes, count, shape[2], scratch);
      for (int axis = 1; axis < axes; ++axis) {
        table = table.crossed(axis_taps(last - axis, axes, count, shape[axis + 2], scratch), shape[axis + 2], scratch);
      }
      for (int64_t plane = image * shape[1]; plane < (image + 1) * shape[1]; ++plane) {
        body(table, plane * area, plane * points + first);
      }
    });
  }

  template <class T>
  kernels::TapTable<T> axis_taps(const T* coordinates, int stride, int64_t count, int64_t size,
                                 Scratch& scratch) const {
    kernels::TapTable<T> table(taps_per_axis(), count, scratch);
    const auto length = static_cast<T>(size);
    for (int64_t point = 0; point < count; ++point) {
      const T unit = coordinates[point * stride] + 1;
      const T pixel = align_corners_ ? unit / 2 * (length - 1) : (unit * length - 1) / 2;
      const auto [below, fraction] = kernels::split_coordinate(mode_ == Mode::nearest ? std::rint(pixel) : pixel);
      if (mode_ == Mode::cubic) {
        for (int tap = 0; tap < 4; ++tap) {
          table.set(tap, point, padded(below + tap - 1, size), kernels::cubic_weight<T>(fraction + 1 - tap, -0.75));
        }
      } else {
        table.set(0, point, padded(below, size), 1 - fraction);
        if (mode_ == Mode::linear) table.set(1, point, padded(below + 1, size), fraction);
      }
    }
    return table;
  }

  /// The pixel that stands for a position.
  int64_t padded(int64_t position, int64_t size) const {
    if (position >= 0 && position < size) return position;
    if (padding_ == Padding::zeros) return kernels::kOutside;
    if (padding_ == Padding::border || size == 1) return position < 0 ? 0 : size - 1;
    // The mirrors stand on the outermost pixels, or else half a pixel beyond them.
    const int64_t period = 2 * (align_corners_ ? size - 1 : size);
    const int64_t phase = position - floor_div(position, period) * period;
    return phase < size ? phase : period - phase - (align_corners_ ? 0 : 1);
  }

  Mode mode_;
  Padding padding_;
  bool align_corners_;
};

/// Inputs: a matrix of [axes, axes + 1] for each image, and the shape of the images.
class AffineGrid final : public WideningOp {
 public:
  explicit AffineGrid(const Attributes& attributes) : align_corners_(attributes.get<bool>("align_corners", false)) {}

  std::string_view name() const override { return "AffineGrid"; }

  void rules(Rules& r) const override {
    const auto [theta, size] = r.inputs<2>();
    const Term y = r.output();
    r.one_of(theta.dtype, kFloats);
    r.equal(y.dtype, theta.dtype);
    expect_integer_list(r, size);
    r.given(size.elements(), [&, theta = theta](Dims shape) {
      const int64_t axes = std::ssize(shape) - 2;
      require(axes == 2 || axes == 3, "expected a size of 4 or 5 numbers, got {}", shape.size());
      r.equal(theta.shape, {shape[0], axes, axes + 1});
      shape.erase(shape.begin() + 1);
      shape.emplace_back(axes);
      for (const Dim& dim : shape) r.at_most(0, dim);
      r.equal(y.shape, shape);
    });
  }

 private:
  static constexpr int kRun = 12;  ///< Whole vectors, and whole points of two or three coordinates.

  void compute(Context& c) const override {
    dispatch_float(c.input(0).dtype(), [&]<class T>() { fill(c.input(0).data<T>(), c.output(), c.pool()); });
  }

  template <class T>
  void fill(const T* theta, Tensor& y, ThreadPool& pool) const {
    const Shape& shape = y.shape();
    const int axes = y.rank() - 2;
    const int64_t width = shape[axes];
    const int64_t rows = shape.product(1, axes);
    const int64_t length = width * axes;
    pool.for_ranges(shape[0] * rows, length, [&](int64_t begin, int64_t end, Scratch& scratch) {
      T* across = scratch.take<T>(length);  // What the innermost axis adds to each row of an image.
      for (int64_t row = begin; row < end; ++row) {
        const T* matrix = theta + row / rows * axes * (axes + 1);
        for (int64_t i = 0; (row == begin || row % rows == 0) && i < length; ++i) {
          across[i] = matrix[i % axes * (axes + 1)] * unit_coordinate<T>(i / axes, width);
        }
        std::array<T, kRun> starts;
        for (int component = 0; component < axes; ++component) {
          const T* factors = matrix + component * (axes + 1);
          T start = factors[axes];
          for (int64_t axis = axes - 1, rest = row; axis > 0; rest /= shape[axis--]) {
            start += factors[axes - axis] * unit_coordinate<T>(rest % shape[axis], shape[axis]);
          }
          for (int i = component; i < kRun; i += axes) starts[i] = start;
        }
        add_repeating<T>(across, starts, length, y.data<T>() + row * length);
      }
    });
  }

  template <class T>
  static void add_repeating(const T* __restrict x, std::array<T, kRun> pattern, int64_t count, T* __restrict y) {
    for (; count >= kRun; count -= kRun, x += kRun, y += kRun) {
#pragma GCC unroll 12
      for (int i = 0; i < kRun; ++i) y[i] = x[i] + pattern[i];
    }
    for (int i = 0; i < count; ++i) y[i] = x[i] + pattern[i];
  }

  template <class T>
  T unit_coordinate(int64_t position, int64_t size) const {
    if (!align_corners_) return static_cast<T>(2 * position + 1) / static_cast<T>(size) - 1;
    return size > 1 ? static_cast<T>(2 * position) / static_cast<T>(size - 1) - 1 : -1;
  }

  bool align_corners_;
};

}  // namespace

void register_grid_sample(Registry& registry) {
  registry.add<GridSample>("GridSample");
  registry.add<AffineGrid>("AffineGrid");
}

}  // namespace tinfer
