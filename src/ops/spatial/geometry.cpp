#include "ops/spatial/geometry.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/error.hpp"

namespace tinfer {
namespace {

/// The input positions from the first tap to the last.
template <class Size>
Size window_extent(const Size& kernel, int64_t dilation) {
  return (kernel - 1) * dilation + 1;
}

}  // namespace

Ints read_window_list(const Attributes& attributes, std::string_view name, int64_t least) {
  Ints values = attributes.get<Ints>(name, {});
  require(std::ranges::all_of(values, [&](int64_t value) { return value >= least && value <= kMaxWindowValue; }),
          "the attribute '{}' is {}, expected values from {} to {}", name, values, least, kMaxWindowValue);
  return values;
}

Dim window_positions(Rules& r, const Geometry& geometry, int axis, const Dim& size, const Dim& kernel) {
  const int64_t stride = geometry.stride(axis);
  if (geometry.pads_to_same()) return ceil_div(size, Dim(stride));
  // How far past the input's end the last window may start. Rounding up admits windows that overhang the padding,
  // but none that starts in it.
  Dim reach = geometry.pad_after(axis) - window_extent(kernel, geometry.dilation(axis));
  if (geometry.ceil_mode) reach = min(reach + (stride - 1), Dim(-1));
  const Dim last_start = size + geometry.pad_before(axis) + reach;
  require(last_start.constant().value_or(0) >= 0,
          "a window of {} does not fit spatial axis {} of size {}, with padding {} and {}",
          window_extent(kernel, geometry.dilation(axis)), axis, size, geometry.pad_before(axis),
          geometry.pad_after(axis));
  r.at_most(0, last_start);
  return floor_div(last_start, Dim(stride)) + 1;
}

void expect_groups(Rules& r, const Dim& channels, int64_t groups) {
  const Dim left_over = channels % groups;
  require(left_over.constant().value_or(0) == 0, "{} channels do not divide into {} groups", channels, groups);
  r.equal(left_over, 0);
}

Geometry Geometry::read(const Attributes& attributes) {
  Geometry geometry{
      .format = read_data_format(attributes),
      .kernel = read_window_list(attributes, "kernel_shape", 1),
      .strides = read_window_list(attributes, "strides", 1),
      .dilations = read_window_list(attributes, "dilations", 1),
      .pads = read_window_list(attributes, "pads", 0),
      .auto_pad = attributes.choice<AutoPad>("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"})};
  if (geometry.auto_pad != AutoPad::off) geometry.pads.clear();
  const auto fits = [rank = geometry.rank()](const Ints& list, int per_axis) {
    return list.empty() || list.size() == rank * per_axis;
  };
  require(
      fits(geometry.kernel, 1) && fits(geometry.strides, 1) && fits(geometry.dilations, 1) && fits(geometry.pads, 2),
      "kernel_shape {}, strides {}, dilations {} and pads {} disagree on the number of axes", geometry.kernel,
      geometry.strides, geometry.dilations, geometry.pads);
  return geometry;
}

int Geometry::rank() const {
  return static_cast<int>(std::max({kernel.size(), strides.size(), dilations.size(), pads.size() / 2}));
}

void Geometry::given_kernel(Rules& r, Term weights, FunctionRef<void(const Dims&)> body) const {
  if (rank() > 0) r.equal(weights.rank, rank() + 2);
  r.at_least(weights.rank, 3);
  r.given(weights.rank, [&](int weights_rank) {
    Dims sizes;
    for (int axis = 2; axis < weights_rank; ++axis) {
      if (!kernel.empty()) r.equal(weights.shape[axis], kernel[axis - 2]);
      r.at_most(1, weights.shape[axis]);
      sizes.push_back(weights.shape[axis]);
    }
    body(sizes);
  });
}

void Geometry::relate(Rules& r, Term x, const Dims& kernel_sizes, Term y) const {
  const int axes = static_cast<int>(kernel_sizes.size());
  r.equal(x.rank, axes + 2);
  r.equal(y.rank, axes + 2);
  r.equal(y.shape[0], x.shape[0]);
  for (int axis = 0; axis < axes; ++axis) {
    const DimTerm input = x.shape[first_spatial_axis(input_format()) + axis];
    const Dim size = window_positions(r, *this, axis, input, kernel_sizes[axis]);
    // Where the window keeps the size, it is stated so that it can be learnt backwards.
    const bool keeps_size =
        stride(axis) == 1 &&
        (pads_to_same() ||
         window_extent(kernel_sizes[axis], dilation(axis)).is(pad_before(axis) + pad_after(axis) + 1));
    r.equal(y.shape[first_spatial_axis(format) + axis], keeps_size ? Rules::Size(input) : Rules::Size(size));
  }
}

void Geometry::relate_through(Rules& r, Term x, const Geometry& stem, Term y) const {
  r.equal(x.rank, rank() + 2);
  r.equal(y.rank, rank() + 2);
  r.equal(y.shape[0], x.shape[0]);
  for (int axis = 0; axis < rank(); ++axis) {
    const Dim between =
        window_positions(r, stem, axis, x.shape[first_spatial_axis(stem.input_format()) + axis], stem.kernel[axis]);
    r.equal(y.shape[1 + axis], window_positions(r, *this, axis, between, kernel[axis]));
  }
}

Shape Geometry::output_shape(const Shape& input) const {
  Shape output = input;
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t slack = pad_before(axis) + pad_after(axis) - window_extent(kernel[axis], dilation(axis));
    const int64_t size = input[first_spatial_axis(input_format()) + axis];
    output[1 + axis] = ceil_div(size + (pads_to_same() ? 0 : slack + 1), stride(axis));
  }
  output[rank() + 1] = 1;
  return output;
}

kernels::Window Geometry::window(const Shape& input, const Shape& kernel_sizes, const Shape& output) const {
  kernels::Window window{.batch = input[0], .rank = kernel_sizes.rank()};
  // The kernels list the taps, so a window that is nearly all padding must not be huge.
  const int64_t most_taps = std::clamp(input.product(), int64_t{1} << 22, kMaxWindowValue);
  int64_t taps = 1;
  for (int index = 0; index < window.rank; ++index) {
    kernels::WindowAxis& axis = window.axes[index];
    axis = {.input = input[first_spatial_axis(input_format()) + index],
            .output = output[first_spatial_axis(format) + index],
            .kernel = kernel_sizes[index],
            .stride = stride(index),
            .dilation = dilation(index),
            .pad_before = pad_before(index),
            .pad_after = pad_after(index)};
    if (axis.kernel > most_taps / taps) fail(ErrorCode::limit, "a window of {} is too large", kernel_sizes);
    taps *= axis.kernel;
    if (pads_to_same()) {
      const int64_t covered = (axis.output - 1) * axis.stride + window_extent(axis.kernel, axis.dilation);
      const int64_t padding = std::max<int64_t>(covered - axis.input, 0);
      axis.pad_before = (auto_pad == AutoPad::same_upper ? padding : padding + 1) / 2;
      axis.pad_after = padding - axis.pad_before;
    }
  }
  return window;
}

std::string to_string(const Geometry& geometry) {
  Strings parts;
  const auto describe = [&](std::string_view label, const Ints& values) {
    if (std::ranges::any_of(values, [](int64_t value) { return value != 1; })) {
      parts.push_back(format("{} {}", label, join(values, "x")));
    }
  };
  if (!geometry.kernel.empty()) parts.push_back(join(geometry.kernel, "x"));
  describe("stride", geometry.strides);
  describe("dilation", geometry.dilations);
  if (geometry.format == DataFormat::nhwc) parts.emplace_back(geometry.reads_planes ? "NCHW to NHWC" : "NHWC");
  return join(parts, ", ");
}

ImageLayout::ImageLayout(DataFormat format, const Shape& shape)
    : channels(shape[channel_axis(format, shape.rank())]),
      pixels(shape.product(first_spatial_axis(format), first_spatial_axis(format) + shape.rank() - 2)),
      channel_stride(format == DataFormat::nchw ? pixels : 1),
      pixel_stride(format == DataFormat::nchw ? 1 : channels) {}

void for_each_window_block(const kernels::Window& window, ThreadPool& pool,
                           FunctionRef<void(const WindowBlock&, Scratch&)> body) {
  const int64_t pixels = window.output_pixels() / window.batch;
  const int64_t size = window.block_size(128);
  const int64_t blocks = ceil_div(pixels, size);
  pool.for_each(window.batch * blocks, [&](int64_t index, Scratch& scratch) {
    const int64_t first = index % blocks * size;
    const int64_t count = std::min(size, pixels - first);
    const int64_t* sources = window.source_pixels(first, count, scratch);
    body({.image = index / blocks, .first = first, .count = count, .sources = sources}, scratch);
  });
}

}  // namespace tinfer
