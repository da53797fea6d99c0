#include "kernels/window.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace tinfer::kernels {

bool Window::is_pointwise() const {
  return std::all_of(axes.begin(), axes.begin() + rank, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.output == axis.input;
  });
}

void Window::source_rows(int64_t output_row, int64_t* rows) const {
  std::array<int64_t, kMaxRank> positions;
  for (int index = rank - 2; index >= 0; --index) {
    positions[index] = output_row % axes[index].output;
    output_row /= axes[index].output;
  }
  // Each axis multiplies the list by its taps. Going backwards lets that happen in place.
  rows[0] = output_row;
  int64_t count = 1;
  for (int index = 0; index < rank - 1; ++index) {
    const WindowAxis& axis = axes[index];
    for (int64_t line = count - 1; line >= 0; --line) {
      const int64_t outer = rows[line];
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        const int64_t source = axis.source(positions[index], tap);
        const bool inside = outer != kPadding && axis.contains(source);
        rows[line * axis.kernel + tap] = inside ? outer * axis.input + source : kPadding;
      }
    }
    count *= axis.kernel;
  }
}

void Window::source_pixels(int64_t first_output, int64_t count, int64_t* pixels) const {
  const WindowAxis axis = width();
  const int64_t line_count = lines();
  const int64_t tap_count = line_count * axis.kernel;
  for (int64_t row = first_output / axis.output, begin = first_output % axis.output; count > 0; ++row, begin = 0) {
    const int64_t length = std::min(count, axis.output - begin);
    // The rows are kept in the first pixel's entries, which going backwards overwrites only once they are read.
    source_rows(row, pixels);
    for (int64_t line = line_count - 1; line >= 0; --line) {
      const int64_t source_row = pixels[line];
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        int64_t* entry = pixels + line * axis.kernel + tap;
        for (int64_t x = 0, source = axis.source(begin, tap); x < length; ++x, source += axis.stride) {
          const bool inside = source_row != kPadding && axis.contains(source);
          entry[x * tap_count] = inside ? source_row * axis.input + source : kPadding;
        }
      }
    }
    pixels += length * tap_count;
    count -= length;
  }
}

int64_t Window::covered_taps(int64_t output_pixel, bool padding) const {
  int64_t count = 1;
  for (int index = rank - 1; index >= 0; --index) {
    const WindowAxis& axis = axes[index];
    const int64_t start = axis.source(output_pixel % axis.output, 0);
    const auto taps_before = [&](int64_t limit) {
      return std::clamp<int64_t>(ceil_div(limit - start, axis.dilation), 0, axis.kernel);
    };
    count *= padding ? taps_before(axis.input + axis.pad_after) : taps_before(axis.input) - taps_before(0);
    output_pixel /= axis.output;
  }
  return count;
}

}  // namespace tinfer::kernels
