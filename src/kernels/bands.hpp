// Passing an image from one stage to the next in bands of rows, so that it never leaves the cache.
#pragma once

#include <algorithm>
#include <cstring>

#include "core/arithmetic.hpp"
#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// Bands have a multiple of this many rows, because the depthwise kernel pairs rows that lie a small dilation apart.
inline int64_t band_step(const Window& window) { return 2 * std::min<int64_t>(window.axes[0].dilation, 4); }

/// The output rows in a band, for a 2-D window.
inline int64_t band_rows(const Window& window, int64_t channels) {
  // They stay in the second-level cache along with the weights.
  constexpr int64_t kBandFloats = 96 << 10;
  const WindowAxis& height = window.axes[0];
  const int64_t row_floats = (height.stride * window.width().input + window.width().output) * channels;
  return round_up(std::clamp<int64_t>(kBandFloats / std::max<int64_t>(row_floats, 1), 1, height.output),
                  band_step(window));
}

/// Calls `body(begin, end)` in order on bands of at most `band` of these output rows, each within one image.
void for_each_band(const Window& window, int64_t band, int64_t begin, int64_t end, const auto& body) {
  const int64_t height = window.axes[0].output;
  while (begin < end) {
    const int64_t left = std::min(end - begin, height - begin % height);
    const int64_t count = std::min(left, round_up(ceil_div(left, ceil_div(left, band)), band_step(window)));
    body(begin, begin + count);
    begin += count;
  }
}

/// The part of a convolution's output that lies under a band of the 2-D window that reads it.
class RollingRows {
 public:
  RollingRows(const Convolution& conv, const Window& reader, int64_t band, int64_t stride, Scratch& scratch)
      : conv_(conv), height_(reader.axes[0]), width_(reader.width().input), scratch_(scratch) {
    const int64_t rows = std::min(height_.input, height_.source(band - 1, height_.kernel - 1) + height_.pad_before + 1);
    conv_.output = {.data = scratch.take<float>(rows * width_ * stride), .stride = stride};
  }

  /// Moves on to the next band, keeping the rows that the last one shares with it.
  Pixels<const float> under(int64_t first_row, int64_t end_row) {
    const int64_t image = first_row / height_.output;
    const auto pixel_at = [&](int64_t row) {
      return (image * height_.input + std::clamp<int64_t>(row, 0, height_.input)) * width_;
    };
    const int64_t begin = pixel_at(height_.source(first_row - image * height_.output, 0));
    const int64_t end = pixel_at(height_.source(end_row - 1 - image * height_.output, height_.kernel - 1) + 1);
    Pixels<float>& buffer = conv_.output;
    const int64_t kept = std::max<int64_t>(computed_ - begin, 0);
    if (kept > 0) std::memmove(buffer.data, buffer[begin], kept * buffer.stride * sizeof(float));
    buffer.first = begin;
    convolve_pixels(conv_, begin + kept, end, scratch_);
    computed_ = end;
    return {.data = buffer.data, .stride = buffer.stride, .first = begin};
  }

 private:
  Convolution conv_;
  WindowAxis height_;
  int64_t width_;
  Scratch& scratch_;
  int64_t computed_ = 0;
};

}  // namespace tinfer::kernels
