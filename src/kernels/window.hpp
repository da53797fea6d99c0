// Where the taps of a sliding window fall, for convolution and pooling over any number of axes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "tinfer/op/scratch.hpp"
#include "tinfer/shape.hpp"

namespace tinfer::kernels {

struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// The input position under a tap of the window at `position`. It is outside the input in the padding.
  int64_t source(int64_t position, int64_t tap) const { return position * stride + tap * dilation - pad_before; }
  /// The length of the input with the padding that windows reach into.
  int64_t padded_input() const { return pad_before + std::max(input, source(output - 1, kernel - 1) + 1); }
  bool contains(int64_t source) const { return static_cast<uint64_t>(source) < static_cast<uint64_t>(input); }
};

/// Channels-last pixels. They may be some channels of wider pixels, and a band of rows rather than the whole image.
template <class T>
struct Pixels {
  T* data = nullptr;
  int64_t stride = 0;  ///< Elements from one pixel to the next.
  int64_t first = 0;   ///< The number of the pixel at `data`.

  T* operator[](int64_t pixel) const { return data + (pixel - first) * stride; }
};

/// Stands for a row or pixel of the padding.
inline constexpr int64_t kPadding = -1;

/// A row runs along the last axis, and a line is a row of the kernel. Rows and pixels are numbered through the batch.
struct Window {
  int64_t batch = 1;
  int rank = 1;
  std::array<WindowAxis, kMaxRank - 2> axes;

  static Window pointwise(int64_t pixels) { return {.axes = {WindowAxis{.input = pixels, .output = pixels}}}; }

  const WindowAxis& width() const { return axes[rank - 1]; }
  WindowAxis& width() { return axes[rank - 1]; }

  int64_t input_rows() const { return batch * product(&WindowAxis::input, rank - 1); }
  int64_t output_rows() const { return batch * product(&WindowAxis::output, rank - 1); }
  int64_t input_pixels() const { return input_rows() * width().input; }
  int64_t output_pixels() const { return output_rows() * width().output; }
  int64_t lines() const { return product(&WindowAxis::kernel, rank - 1); }
  int64_t taps() const { return product(&WindowAxis::kernel, rank); }

  /// Whether each output pixel reads the input pixel of the same number, and no other.
  bool is_pointwise() const;

  /// A number of output pixels, from 1 to `at_most`, whose table of sources stays in the cache.
  int64_t block_size(int64_t at_most) const { return std::clamp<int64_t>(8192 / taps(), 1, at_most); }

  /// Writes the input row under each line of the window, for one output row.
  void source_rows(int64_t output_row, int64_t* rows) const;

  /// The input pixel under each tap, as a table of `count` output pixels by `taps()`.
  const int64_t* source_pixels(int64_t first_output, int64_t count, Scratch& scratch) const;

  /// The same table as addresses in `input`, with `padding` for the taps outside it.
  const float** source_addresses(int64_t first_output, int64_t count, Pixels<const float> input, const float* padding,
                                 Scratch& scratch) const;

  /// How many taps of the window at `output_pixel` fall on the input or, with `padding`, on the padded input.
  int64_t covered_taps(int64_t output_pixel, bool padding) const;

 private:
  int64_t product(int64_t WindowAxis::* size, int count) const {
    int64_t result = 1;
    for (int axis = 0; axis < count; ++axis) result *= axes[axis].*size;
    return result;
  }
};

}  // namespace tinfer::kernels
