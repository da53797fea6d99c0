// Transposed convolution: the operator of a model, and the two that the optimizer puts in its place.
#pragma once

#include <algorithm>
#include <utility>

#include "core/arithmetic.hpp"
#include "kernels/convolution.hpp"
#include "kernels/wrapping.hpp"
#include "ops/spatial/geometry.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// The geometry of a window that slides over the result. `relate` and `window` take the operator's own input first.
struct TransposedGeometry : Geometry {
  Ints output_padding;
  Ints output_sizes;  ///< If given, they decide the padding.

  static TransposedGeometry read(const Attributes& attributes);

  /// The size of the result along a spatial axis.
  template <class Size>
  Size grown(int axis, const Size& size, const Size& kernel_size) const {
    if (!output_sizes.empty()) return output_sizes[axis];
    if (pads_to_same()) return size * stride(axis);
    return unpadded(axis, size, kernel_size) - pad_before(axis) - pad_after(axis);
  }

  void relate(Rules& r, Term x, const Dims& kernel_sizes, Term y) const;
  kernels::Window window(const Shape& x, const Shape& kernel_sizes, const Shape& y) const;

 private:
  template <class Size>
  Size unpadded(int axis, const Size& size, const Size& kernel_size) const {
    return (size - 1) * stride(axis) + (kernel_size - 1) * dilation(axis) + 1 +
           (output_padding.empty() ? 0 : output_padding[axis]);
  }
};

/// Inputs: the image, weights of shape [inputs, outputs / groups, kernel...] in either format, and an optional bias.
class ConvTranspose final : public WideningOp {
 public:
  explicit ConvTranspose(const Attributes& attributes);

  std::string_view name() const override { return "ConvTranspose"; }
  std::string details() const override { return to_string(geometry); }
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

  TransposedGeometry geometry;
  int64_t groups;

 private:
  void compute(Context& c) const override;
};

/// Rearranges weights for PackedConvTranspose. An optional second input scales each output channel.
class PackTransposedFilter final : public WideningOp {
 public:
  PackTransposedFilter(const Geometry& geometry, const kernels::Filter& filter);

  std::string_view name() const override { return "PackTransposedFilter"; }
  void rules(Rules& r) const override;

  int64_t packed_size() const;

 private:
  void compute(Context& c) const override;

  kernels::Window window_;
  kernels::Filter filter_;
};

/// `activation(transposed convolution + bias)` of a channels-last image. Its inputs are like PackedConv's.
class PackedConvTranspose final : public WideningOp {
 public:
  /// The geometry must be channels-last and state the kernel's sizes.
  PackedConvTranspose(TransposedGeometry geometry, const kernels::Filter& filter)
      : geometry(std::move(geometry)), filter(filter) {}

  std::string_view name() const override { return "PackedConvTranspose"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

  TransposedGeometry geometry;
  kernels::Filter filter;
  kernels::Activation activation;

 private:
  void compute(Context& c) const override;
};

/// Adds `count` values to elements that are `stride` apart.
template <class T>
void add_spaced(const T* __restrict from, int64_t count, T* __restrict to, int64_t stride) {
  constexpr int64_t kRun = 4;  // A loop of constant length is vectorised.
  int64_t i = 0;
  for (; stride == 1 && i + kRun <= count; i += kRun) {
    for (int64_t j = 0; j < kRun; ++j) to[i + j] = kernels::wrapping_add(to[i + j], from[i + j]);
  }
  for (; i < count; ++i) to[i * stride] = kernels::wrapping_add(to[i * stride], from[i]);
}

/// Adds `columns`, a table of taps by positions of a window over one image, to the pixels under those taps.
template <class T>
void add_under_window(const kernels::Window& window, const T* columns, T* plane, int64_t pixel_stride,
                      Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const kernels::WindowAxis axis = window.width();
  const int64_t rows = window.output_rows() / window.batch;
  const int64_t lines = window.lines();
  int64_t* targets = scratch.take<int64_t>(rows * lines);
  for (int64_t row = 0; row < rows; ++row) window.source_rows(row, targets + row * lines);
  for (int64_t tap = 0; tap < lines * axis.kernel; ++tap) {
    const int64_t line = tap / axis.kernel;
    const int64_t start = axis.source(0, tap % axis.kernel);
    const int64_t first = std::max<int64_t>(ceil_div(-start, axis.stride), 0);
    const int64_t count = std::min(ceil_div(axis.input - start, axis.stride), axis.output) - first;
    for (int64_t row = 0; count > 0 && row < rows; ++row) {
      const int64_t target = targets[row * lines + line];
      if (target == kernels::kPadding) continue;
      add_spaced(columns + (tap * rows + row) * axis.output + first, count,
                 plane + (target * axis.input + start + first * axis.stride) * pixel_stride,
                 axis.stride * pixel_stride);
    }
  }
}

}  // namespace tinfer
