// The attributes that convolution and pooling share, and the sizes that follow from them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "kernels/window.hpp"
#include "ops/data_format.hpp"
#include "tinfer/op/rules.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer {

/// Larger than any use, and small enough that sums and products of two such values cannot overflow.
inline constexpr int64_t kMaxWindowValue = int64_t{1} << 30;

/// Each list has an entry for each spatial axis (`pads` has two: all the starts, then all the ends), or is empty.
struct Geometry {
  enum class AutoPad : uint8_t { off, same_upper, same_lower, valid };

  DataFormat format = DataFormat::nchw;
  Ints kernel;  ///< A convolution may leave it to its weights.
  Ints strides;
  Ints dilations;
  Ints pads;  ///< Empty unless `auto_pad` is off.
  AutoPad auto_pad = AutoPad::off;
  bool ceil_mode = false;
  bool reads_planes = false;  ///< Whether the input is channels-first, so that `format` is only the output's.

  /// Reads all but `ceil_mode`. Throws if the lists disagree in length or hold a value out of range.
  static Geometry read(const Attributes& attributes);

  int64_t stride(int axis) const { return strides.empty() ? 1 : strides[axis]; }
  int64_t dilation(int axis) const { return dilations.empty() ? 1 : dilations[axis]; }
  int64_t pad_before(int axis) const { return pads.empty() ? 0 : pads[axis]; }
  int64_t pad_after(int axis) const { return pads.empty() ? 0 : pads[pads.size() / 2 + axis]; }
  bool has_strides() const { return std::ranges::count(strides, 1) != std::ssize(strides); }
  bool has_pads() const { return std::ranges::count(pads, 0) != std::ssize(pads); }
  bool pads_to_same() const { return auto_pad == AutoPad::same_upper || auto_pad == AutoPad::same_lower; }

  /// The number of spatial axes, or 0 if no list tells it.
  int rank() const;

  DataFormat input_format() const { return reads_planes ? DataFormat::nchw : format; }

  /// The channels of an image.
  DimTerm channels(Term image) const { return image.shape[format == DataFormat::nchw ? 1 : -1]; }

  /// States the rank and the spatial sizes of a filter's weights, and calls `body` with those once the rank is known.
  void given_kernel(Rules& r, Term weights, FunctionRef<void(const Dims&)> body) const;

  /// States the rank, the batch and the spatial sizes of `y`, for a window of `kernel_sizes` that slides over `x`.
  void relate(Rules& r, Term x, const Dims& kernel_sizes, Term y) const;
  /// The same for a window of the stated kernel.
  void relate(Rules& r, Term x, Term y) const { relate(r, x, {kernel.begin(), kernel.end()}, y); }

  /// The same for a channels-last window of the stated kernel that slides over what `stem` makes of `x`.
  void relate_through(Rules& r, Term x, const Geometry& stem, Term y) const;

  /// For a stem with a stated kernel: the shape of its output, with one channel.
  Shape output_shape(const Shape& input) const;

  /// The window between an input and an output whose shapes the rules have checked.
  kernels::Window window(const Shape& input, const Shape& kernel_sizes, const Shape& output) const;
};

/// An optional list of sizes from `least` to `kMaxWindowValue`.
Ints read_window_list(const Attributes& attributes, std::string_view name, int64_t least);

/// The number of places that a window takes along a spatial axis, which it must fit.
Dim window_positions(Rules& r, const Geometry& geometry, int axis, const Dim& size, const Dim& kernel);

/// The rule that channels divide evenly.
void expect_groups(Rules& r, const Dim& channels, int64_t groups);

/// What differs from the defaults, as "3x3, stride 2x2, NHWC".
std::string to_string(const Geometry& geometry);

/// A float32 channels-last tensor, as the kernels take it.
inline kernels::Pixels<const float> pixels_of(const Tensor& image) { return {image.data<float>(), image.shape()[-1]}; }
inline kernels::Pixels<float> pixels_of(Tensor& image) { return {image.data<float>(), image.shape()[-1]}; }

/// Where the elements of one image of a batch lie, in either format.
struct ImageLayout {
  ImageLayout(DataFormat format, const Shape& shape);

  int64_t channels;
  int64_t pixels;
  int64_t channel_stride;
  int64_t pixel_stride;

  int64_t offset(int64_t image, int64_t channel) const { return image * channels * pixels + channel * channel_stride; }
};

/// Some output pixels of one image, and the input pixel of that image under each of their taps.
struct WindowBlock {
  int64_t image;
  int64_t first;
  int64_t count;
  const int64_t* sources;
};

/// Covers the output with blocks, on all threads. The plain paths of convolution and pooling are built on it.
void for_each_window_block(const kernels::Window& window, ThreadPool& pool,
                           FunctionRef<void(const WindowBlock&, Scratch&)> body);

}  // namespace tinfer
