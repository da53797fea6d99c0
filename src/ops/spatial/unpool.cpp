// Operators that put values back under the window that they came from: MaxUnpool and Col2Im.
#include <algorithm>

#include "kernels/copy.hpp"
#include "kernels/fft.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"
#include "ops/spatial/conv_transpose.hpp"

namespace tinfer {

template <>
void add_spaced(const std::string* from, int64_t count, std::string* to, int64_t stride) {
  for (int64_t i = 0; i < count; ++i) to[i * stride] += from[i];
}

namespace {

Geometry read_planar_geometry(const Attributes& attributes) {
  attributes.choice<DataFormat>("data_format", {"NCHW"});
  return Geometry::read(attributes);
}

/// Inputs: values, their positions in the whole output and, optionally, its shape.
class MaxUnpool final : public Op {
 public:
  explicit MaxUnpool(const Attributes& attributes) : geometry_{read_planar_geometry(attributes), {}, {}} {
    require(!geometry_.kernel.empty(), "the attribute 'kernel_shape' is missing");
  }

  std::string_view name() const override { return "MaxUnpool"; }

  void rules(Rules& r) const override {
    const auto [x, positions, shape] = r.inputs<3>(2);
    const Term y = r.output();
    r.one_of(x.dtype, kNumbers);
    r.equal(y.dtype, x.dtype);
    r.equal(positions.dtype, DType::int64);
    r.equal(positions.shape, x.shape);
    for (const Term& image : {x, y}) r.equal(image.rank, geometry_.rank() + 2);
    for (const int axis : {0, 1}) r.equal(y.shape[axis], x.shape[axis]);
    if (!shape) return geometry_.relate(r, x, {geometry_.kernel.begin(), geometry_.kernel.end()}, y);
    expect_integer_list(r, shape);
    r.given(shape.elements(), [&](const Dims& sizes) {
      for (const Dim& size : sizes) r.at_most(0, size);
      r.equal(y.shape, sizes);
    });
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    Shape inner = y.shape();
    for (int axis = 2; axis < x.rank(); ++axis) {
      inner[axis] =
          std::clamp<int64_t>(geometry_.grown(axis - 2, x.shape()[axis], geometry_.kernel[axis - 2]), 0, inner[axis]);
    }
    // MaxPool counts positions within the whole output. The standard's example counts them within the default shape,
    // which a larger one only pads. They tell which is meant, since each lies under its own window.
    const Tensor& positions = c.input(1);
    if (inner == y.shape() || lie_under_windows(positions, y.shape()) || !lie_under_windows(positions, inner)) {
      return scatter(x, positions, y, c.pool());
    }
    Tensor unpadded(y.dtype(), inner);
    scatter(x, positions, unpadded, c.pool());
    clear(y, c.pool());
    kernels::copy(inner, unpadded, kernels::Placement::dense(inner), y, kernels::Placement::dense(y.shape()), c.pool());
  }

 private:
  bool lie_under_windows(const Tensor& positions, const Shape& image) const {
    if (image.product() == 0) return false;
    for (int64_t index = 0; index < positions.size(); ++index) {
      int64_t window = index;
      int64_t position = positions.data<int64_t>()[index];
      for (int axis = geometry_.rank() - 1; axis >= 0; --axis) {
        const int64_t windows = positions.shape()[axis + 2];
        const int64_t start = window % windows * geometry_.stride(axis) - geometry_.pad_before(axis);
        const int64_t tap = position % image[axis + 2] - start;
        if (tap < 0 || tap >= geometry_.kernel[axis]) return false;
        window /= windows;
        position /= image[axis + 2];
      }
      if (position != window) return false;
    }
    return true;
  }

  static void clear(Tensor& y, ThreadPool& pool) {
    kernels::copy(kernels::zero_of(y.dtype()), kernels::Placement::repeated(y.shape()), y, pool);
  }

  static void scatter(const Tensor& x, const Tensor& positions, Tensor& y, ThreadPool& pool) {
    clear(y, pool);
    const int64_t size = y.size();
    dispatch_size(x.dtype(), [&]<class T>() {
      const T* from = reinterpret_cast<const T*>(x.raw());
      T* to = reinterpret_cast<T*>(y.raw());
      for (const int64_t position : positions.values<int64_t>()) {
        if (position < 0 || position >= size) fail("the index {} is outside an output of {} elements", position, size);
        to[position] = *from++;
      }
    });
  }

  TransposedGeometry geometry_;
};

/// Inputs: columns of shape [batch, channels * taps, window positions], the image's sizes and the window's.
class Col2Im final : public WideningOp {
 public:
  explicit Col2Im(const Attributes& attributes) : geometry_(read_planar_geometry(attributes)) {}

  std::string_view name() const override { return "Col2Im"; }

  void rules(Rules& r) const override {
    const auto [x, image, block] = r.inputs<3>();
    const Term y = r.output();
    r.one_of(x.dtype, kNumbers | kBool | DTypeSet{DType::string, DType::complex64, DType::complex128});
    r.equal(y.dtype, x.dtype);
    r.equal(x.rank, 3);
    for (const Term& list : {image, block}) {
      r.equal(list.dtype, DType::int64);
      r.equal(list.rank, 1);
    }
    r.given(image.elements(), block.ints(), [&, x = x](const Dims& sizes, const Ints& kernel) {
      require(!kernel.empty() && kernel.size() == sizes.size() &&
                  (geometry_.rank() == 0 || geometry_.rank() == std::ssize(kernel)),
              "the image shape, the block shape {} and the attributes disagree on the number of axes", kernel);
      Dim taps = 1;
      Dim positions = 1;
      for (int axis = 0; axis < std::ssize(kernel); ++axis) {
        require(kernel[axis] > 0 && kernel[axis] <= kMaxWindowValue, "the block shape {} is out of range", kernel);
        r.at_most(0, sizes[axis]);
        taps = taps * kernel[axis];
        positions = positions * window_positions(r, geometry_, axis, sizes[axis], kernel[axis]);
      }
      if (!positions.known()) r.defer();
      expect_groups(r, x.shape[1], taps.constant().value_or(INT64_MAX));
      r.equal(x.shape[2], positions);
      Dims shape{x.shape[0], floor_div(x.shape[1], taps)};
      shape.insert(shape.end(), sizes.begin(), sizes.end());
      r.equal(y.shape, shape);
    });
  }

 private:
  void compute(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    kernels::Window window = geometry_.window(y.shape(), c.input(2).values<int64_t>(), y.shape());
    for (kernels::WindowAxis& axis : std::span(window.axes).first(window.rank)) {
      axis.output = (axis.input + axis.pad_after - 1 - axis.source(0, axis.kernel - 1)) / axis.stride + 1;
    }
    const int64_t size = window.taps() * x.shape()[2];
    require(window.output_pixels() == window.batch * x.shape()[2], "the shape {} does not fit the blocks", x.shape());
    const bool as_integers = (kIntegers | kBool).contains(x.dtype());
    const Tensor columns = as_integers ? x.cast(DType::int64) : x;
    Tensor sums = columns.dtype() == y.dtype() ? y : Tensor(columns.dtype(), y.shape());
    const int64_t area = y.shape().product(2, y.rank());
    const auto add_up = [&]<class T>() {
      c.pool().for_ranges(y.size() / area, size + area, [&](int64_t begin, int64_t end, Scratch& scratch) {
        for (int64_t plane = begin; plane < end; ++plane) {
          T* to = reinterpret_cast<T*>(sums.raw()) + plane * area;
          std::fill_n(to, area, T{});
          add_under_window(window, reinterpret_cast<const T*>(columns.raw()) + plane * size, to, 1, scratch);
        }
      });
    };
    if (x.dtype() == DType::complex64) return add_up.operator()<kernels::Complex<float>>();
    if (x.dtype() == DType::complex128) return add_up.operator()<kernels::Complex<double>>();
    dispatch<float, double, int64_t, std::string>(columns.dtype(), add_up);
    if (sums.dtype() != y.dtype()) y.assign(sums.cast(y.dtype()));
  }

  Geometry geometry_;
};

}  // namespace

void register_unpool(Registry& registry) {
  registry.add<MaxUnpool>("MaxUnpool");
  registry.add<Col2Im>("Col2Im");
}

}  // namespace tinfer
