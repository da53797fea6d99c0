#include "kernels/window.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace tinfer::kernels {
namespace {

/// Fills a table of output pixels by taps with `origin + pixel * step` for the input pixel under each, or `padding`.
template <class Entry>
void tabulate_sources(const Window& window, int64_t first_output, int64_t count, Entry origin, int64_t step,
                      Entry padding, Entry* table, Scratch& scratch) {
  const WindowAxis axis = window.width();
  const int64_t lines = window.lines();
  const int64_t taps = lines * axis.kernel;
  int64_t* rows = scratch.take<int64_t>(lines);
  for (int64_t row = first_output / axis.output, begin = first_output % axis.output; count > 0; ++row, begin = 0) {
    const int64_t length = std::min(count, axis.output - begin);
    window.source_rows(row, rows);
    for (int64_t line = 0; line < lines; ++line) {
      const uint64_t row_length = rows[line] == kPadding ? 0 : axis.input;
      const int64_t row_start = rows[line] * axis.input;
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        Entry* entry = table + line * axis.kernel + tap;
        for (int64_t x = 0, source = axis.source(begin, tap); x < length; ++x, source += axis.stride) {
          entry[x * taps] = static_cast<uint64_t>(source) < row_length ? origin + (row_start + source) * step : padding;
        }
      }
    }
    table += length * taps;
    count -= length;
  }
}

}  // namespace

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

const int64_t* Window::source_pixels(int64_t first_output, int64_t count, Scratch& scratch) const {
  int64_t* table = scratch.take<int64_t>(count * taps());
  tabulate_sources(*this, first_output, count, int64_t{0}, 1, kPadding, table, scratch);
  return table;
}

const float** Window::source_addresses(int64_t first_output, int64_t count, Pixels<const float> input,
                                       const float* padding, Scratch& scratch) const {
  const float** table = scratch.take<const float*>(count * taps());
  tabulate_sources(*this, first_output, count, input[0], input.stride, padding, table, scratch);
  return table;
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
