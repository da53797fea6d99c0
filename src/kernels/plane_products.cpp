#include "kernels/plane_products.hpp"

#include <algorithm>

#include "kernels/gemm.hpp"

namespace tinfer::kernels {
namespace {

constexpr int64_t kPlaneChunk = 8 * kPackedColumnStep;

/// Writes the inputs under one tap of `count` windows along a row, from the window at `first` on.
void gather_tap(const WindowAxis& axis, const float* row, int64_t tap, int64_t first, int64_t count, float* to) {
  const int64_t start = axis.source(first, tap);
  if (axis.stride > 1) {
    for (int64_t i = 0, at = start; i < count; ++i, at += axis.stride) to[i] = axis.contains(at) ? row[at] : 0;
    return;
  }
  const int64_t begin = std::clamp<int64_t>(-start, 0, count);
  const int64_t end = std::clamp(axis.input - start, begin, count);
  std::fill(to, to + begin, 0.0F);
  if (begin < end) std::copy(row + start + begin, row + start + end, to + begin);
  std::fill(to + end, to + count, 0.0F);
}

/// The inputs under the windows of some pixels of one image, with a row for each tap of each plane.
StridedMatrix windows_of(const Convolution& conv, const float* planes, int64_t first, int64_t count, Scratch& scratch) {
  const Window& window = conv.window;
  const WindowAxis& axis = window.width();
  const int64_t plane_size = window.input_pixels() / window.batch;
  StridedMatrix matrix{.data = planes + first,
                       .depth = conv.filter.depth(),
                       .columns = count,
                       .depth_stride = plane_size,
                       .column_stride = 1};
  if (window.is_pointwise()) return matrix;

  float* gathered = scratch.take<float>(matrix.depth * count);
  const int64_t lines = window.lines();
  int64_t* rows = scratch.take<int64_t>(lines);
  for (int64_t done = 0; done < count;) {
    const int64_t x = (first + done) % axis.output;
    const int64_t run = std::min(count - done, axis.output - x);
    window.source_rows((first + done) / axis.output, rows);
    float* to = gathered + done;
    for (int64_t plane = 0; plane < conv.filter.inputs; ++plane) {
      for (int64_t line = 0; line < lines; ++line) {
        for (int64_t tap = 0; tap < axis.kernel; ++tap, to += count) {
          if (rows[line] == kPadding) {
            std::fill_n(to, run, 0.0F);
          } else {
            gather_tap(axis, planes + plane * plane_size + rows[line] * axis.input, tap, x, run, to);
          }
        }
      }
    }
    done += run;
  }
  matrix.data = gathered;
  matrix.depth_stride = count;
  return matrix;
}

/// Computes some pixels of the output planes of one group of one image. Such sets of planes are numbered in order.
void multiply_planes(const Convolution& conv, int64_t set, int64_t first, int64_t count, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const Filter& filter = conv.filter;
  const int64_t plane_size = conv.window.output_pixels() / conv.window.batch;
  const int64_t channel = set % filter.groups * filter.outputs;
  const float* planes = conv.input.data + set * filter.inputs * (conv.window.input_pixels() / conv.window.batch);
  const StridedMatrix windows = windows_of(conv, planes, first, count, scratch);
  const Gemm product{.rows = filter.outputs,
                     .a = {.data = conv.weights + channel * filter.depth(), .stride = filter.depth()},
                     .b = pack_matrix(windows, scratch.take<float>(packed_size(windows.depth, count))),
                     .c = conv.output.data + set * filter.outputs * plane_size + first,
                     .c_stride = plane_size,
                     .epilogue = {.activation = conv.activation}};
  // Here the bias is one for each row, so it goes in as a residual that serves each panel of columns in turn.
  float* biases = scratch.take<float>(kGemmRowStep * kPackedColumnStep);
  for (int64_t row = 0; row < filter.outputs; row += kGemmRowStep) {
    const Gemm rows = product.row_slice(row, std::min(kGemmRowStep, filter.outputs - row));
    for (int64_t i = 0; conv.bias && i < rows.rows; ++i) {
      std::fill_n(biases + i * kPackedColumnStep, kPackedColumnStep, conv.bias[channel + row + i]);
    }
    for (int64_t column = 0; column < count; column += kPackedColumnStep) {
      Gemm part = rows.column_slice(column, std::min(kPackedColumnStep, count - column));
      part.epilogue.residual = conv.bias ? biases : nullptr;
      part.epilogue.residual_stride = kPackedColumnStep;
      gemm(part);
    }
  }
}

}  // namespace

void pack_for_planes(const Filter& filter, const float* weights, const float* scale, float* packed) {
  for (int64_t channel = 0; channel < filter.output_channels(); ++channel) {
    for (int64_t k = 0; k < filter.depth(); ++k) *packed++ = *weights++ * (scale ? scale[channel] : 1);
  }
}

void convolve_planes(const Convolution& conv, ThreadPool& pool) {
  const int64_t pixels = conv.window.output_pixels() / conv.window.batch;
  const int64_t chunk = std::min(pixels, conv.filter.depth() > 64 ? kPlaneChunk / 2 : kPlaneChunk);
  const int64_t chunks = ceil_div(pixels, chunk);
  const int64_t cost = chunk * conv.filter.outputs * ceil_div(conv.filter.depth(), 8);
  pool.for_ranges(conv.window.batch * conv.filter.groups * chunks, cost,
                  [&](int64_t begin, int64_t end, Scratch& scratch) {
                    for (int64_t task = begin; task < end; ++task) {
                      const int64_t first = task % chunks * chunk;
                      multiply_planes(conv, task / chunks, first, std::min(chunk, pixels - first), scratch);
                    }
                  });
}

}  // namespace tinfer::kernels
