// Dense and grouped convolution as a GEMM whose rows are read through a table of the pixels under each window.
#include "kernels/convolution.hpp"

#include <algorithm>
#include <utility>

#include "core/memory.hpp"
#include "kernels/depthwise.hpp"
#include "kernels/gemm_narrow.hpp"
#include "kernels/gemm_weights.hpp"
#include "kernels/grouped.hpp"
#include "kernels/planar.hpp"
#include "kernels/plane_products.hpp"
#include "kernels/winograd.hpp"
#include "kernels/winograd_bf16.hpp"
#include "kernels/winograd_line.hpp"

namespace tinfer::kernels {
namespace {

constexpr int64_t kConvolutionBlock = 4 * kGemmRowStep;
/// An image of up to this many pixels is divided among threads by channels, so that they share out the weights.
constexpr int64_t kSmallImage = 256;

struct Interval {
  int64_t begin;
  int64_t end;
};

WeightsFormat format_of(const Filter& filter) {
  const bool paired = !filter.winograd && !filter.bf16 && WeightsFormat::pairing_pays(filter.depth(), filter.outputs);
  return {.depth = filter.depth(), .columns = filter.outputs, .paired = paired, .bf16 = filter.bf16};
}

/// The product for the first group at `count` output pixels, without its left operand.
Gemm product_for(const Convolution& conv, int64_t first, int64_t count) {
  return {.rows = count,
          .b = format_of(conv.filter).matrix(conv.weights),
          .c = conv.output[first],
          .c_stride = conv.output.stride,
          .epilogue = {.bias = conv.bias,
                       .residual = conv.residual.data ? conv.residual[first] : nullptr,
                       .residual_stride = conv.residual.stride,
                       .activation = conv.activation},
          .sparse = conv.sparse};
}

/// The left operand for `count` output pixels, in the first group.
GemmRows rows_for(const Convolution& conv, int64_t first, int64_t count, Scratch& scratch) {
  if (conv.window.is_pointwise()) {
    return {.data = conv.input[first], .stride = conv.input.stride, .bf16 = conv.bf16_input};
  }
  const int64_t channels = conv.filter.input_channels();
  float* padding = scratch.take<float>(channels);
  std::fill_n(padding, channels, 0.0F);
  return {.table = conv.window.source_addresses(first, count, conv.input, padding, scratch),
          .segments = conv.window.taps()};
}

bool is_narrow_projection(const Convolution& conv) {
  constexpr int64_t kLeastPixels = 96;  // Each call rearranges the weights.
  return conv.filter.groups == 1 && !conv.filter.bf16 && suits_narrow_gemm(conv.filter.depth(), conv.filter.outputs) &&
         conv.window.is_pointwise() && conv.window.output_pixels() >= kLeastPixels;
}

/// Computes some groups of some output pixels.
void convolve_groups(const Convolution& conv, int64_t first, int64_t count, Interval groups, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const GemmRows rows = rows_for(conv, first, count, scratch);
  const int64_t entries = rows.table ? count * rows.segments : 0;
  const float** shifted = scratch.take<const float*>(entries);
  // A group reads a part of each pixel, and a stride skips pixels: the CPU does not foresee such accesses.
  const bool is_scattered = conv.window.width().stride > 1 && (conv.filter.groups > 1 || conv.filter.taps == 1);
  for (int64_t i = 0; is_scattered && i < entries; ++i) {
    for (int64_t at = groups.begin * conv.filter.inputs; at < groups.end * conv.filter.inputs;
         at += kAlignment / sizeof(float)) {
      __builtin_prefetch(rows.table[i] + at, 0, 2);
    }
  }
  for (int64_t group = groups.begin; group < groups.end; ++group) {
    const int64_t offset = group * conv.filter.inputs;
    Gemm product = product_for(group_of(conv, group), first, count);
    product.a = rows;
    if (!rows.table) {
      product.a.data += offset;
    } else if (offset != 0) {
      for (int64_t i = 0; i < entries; ++i) shifted[i] = rows.table[i] + offset;
      product.a.table = shifted;
    }
    gemm(product, scratch);
  }
}

void convolve_direct(const Convolution& conv, ThreadPool& pool) {
  const Filter& filter = conv.filter;
  const int64_t pixels = conv.window.output_pixels();
  // A multiply-add costs far less than touching an element.
  const int64_t cost = ceil_div(filter.depth(), 8) * filter.outputs;
  if (is_narrow_projection(conv)) {
    const int64_t parts = std::clamp<int64_t>(pixels * cost >> 15, 1, pool.threads());
    return pool.for_each(parts, [&](int64_t part, Scratch& scratch) {
      convolve_pixels(conv, pixels * part / parts, pixels * (part + 1) / parts, scratch);
    });
  }
  if (filter.groups == 1 && (pixels <= kSmallImage || conv.window.is_pointwise())) {
    Gemm product = product_for(conv, 0, pixels);
    product.a = rows_for(conv, 0, pixels, pool.scratch());
    return gemm(product, pool);
  }
  if (pixels <= kSmallImage) {
    return pool.for_ranges(filter.groups, pixels * cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
      convolve_groups(conv, 0, pixels, {begin, end}, scratch);
    });
  }
  pool.for_ranges(ceil_div(pixels, kGemmRowStep), kGemmRowStep * filter.groups * cost,
                  [&](int64_t begin, int64_t end, Scratch& scratch) {
                    convolve_pixels(conv, begin * kGemmRowStep, std::min(end * kGemmRowStep, pixels), scratch);
                  });
}

/// Whether the pixels are so narrow that a tap is too short a piece of a row for the GEMM.
bool has_narrow_pixels(const Convolution& conv) {
  const WindowAxis& width = conv.window.width();
  return conv.filter.groups == 1 && conv.filter.inputs < 16 && width.kernel > 1 && width.dilation == 1 &&
         std::max(width.pad_before, width.pad_after) <= width.kernel;
}

/// Copies the input with its rows padded, after which each line of the window is one piece of memory.
void convolve_by_lines(const Convolution& conv, ThreadPool& pool) {
  const WindowAxis& width = conv.window.width();
  const int64_t channels = conv.filter.inputs;
  const int64_t padded_width = width.pad_before + width.input + width.pad_after;
  const int64_t row_size = padded_width * channels;
  float* padded = pool.scratch().take<float>(conv.window.input_rows() * row_size);
  pool.for_ranges(conv.window.input_rows(), row_size, [&](int64_t begin, int64_t end, Scratch&) {
    const int64_t run = conv.input.stride == channels ? width.input : 1;
    for (int64_t row = begin; row < end; ++row) {
      float* to = std::fill_n(padded + row * row_size, width.pad_before * channels, 0.0F);
      for (int64_t x = 0; x < width.input; x += run) {
        to = std::copy_n(conv.input[row * width.input + x], run * channels, to);
      }
      std::fill_n(to, width.pad_after * channels, 0.0F);
    }
  });

  Filter filter = conv.filter;
  filter.inputs *= width.kernel;
  filter.taps /= width.kernel;
  Window lines = conv.window;
  lines.width() = {.input = padded_width, .output = width.output, .stride = width.stride};
  convolve_direct({.window = lines,
                   .filter = filter,
                   .weights = conv.weights,
                   .bias = conv.bias,
                   .input = {.data = padded, .stride = channels},
                   .residual = conv.residual,
                   .output = conv.output,
                   .activation = conv.activation},
                  pool);
}

/// Packs some output channels of one group, with the taps outermost in the depth.
void pack_filter_columns(const Filter& filter, const float* weights, const float* scale, int64_t columns, float* packed,
                         WeightOrder order, Scratch& scratch) {
  const int64_t depth = filter.depth();
  if (filter.taps > 1 && order == WeightOrder::oit) {
    float* reordered = scratch.take<float>(columns * depth);
    for (int64_t start = 0; start < columns * depth; start += depth) {
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        float* to = reordered + start + tap * filter.inputs;
        for (int64_t input = 0; input < filter.inputs; ++input) to[input] = weights[start + input * filter.taps + tap];
      }
    }
    weights = reordered;
  }
  pack_matrix({.data = weights,
               .depth = depth,
               .columns = columns,
               .depth_stride = order == WeightOrder::tio ? filter.output_channels() : 1,
               .column_stride = order == WeightOrder::tio ? 1 : depth,
               .column_scale = scale},
              packed);
}

}  // namespace

bool Filter::bf16_pays() const {
  constexpr int64_t kWidestNarrowGroup = 32;  // See grouped.hpp.
  if (reads_planes) return inputs > 1;
  if (on_planes || is_depthwise() || (groups > 1 && outputs <= kWidestNarrowGroup)) return false;
  // Winograd's method needs each tap to start a pair.
  return WeightsFormat::bf16_pays(depth(), outputs) && !(winograd && inputs % 2 != 0);
}

int64_t Filter::packed_size() const {
  if (small_tiles) return small_tiles_size(*this);
  if (on_planes) return output_channels() * depth();
  if (reads_planes) return kernels::packed_size(stem_steps(*this), outputs);
  return is_depthwise() ? kernels::packed_size(depth(), groups * outputs) : groups * format_of(*this).size();
}

void pack_filter(const Filter& filter, const float* weights, const float* scale, float* packed, ThreadPool& pool,
                 WeightOrder order) {
  if (filter.small_tiles) return pack_for_small_tiles(filter, weights, scale, packed, pool);
  if (filter.on_planes) return pack_for_planes(filter, weights, scale, packed);
  if (filter.reads_planes) return pack_stem(filter, weights, scale, packed);
  if (filter.is_depthwise()) return pack_depthwise(filter, weights, scale, packed);
  const WeightsFormat format = format_of(filter);
  pool.for_each(filter.groups, [&](int64_t group, Scratch&) {
    format.pack(packed + group * format.size(), pool, [&](int64_t first, int64_t count, float* to, Scratch& scratch) {
      const int64_t channel = group * filter.outputs + first;
      pack_filter_columns(filter, weights + channel * (order == WeightOrder::tio ? 1 : format.depth),
                          scale ? scale + channel : nullptr, count, to, order, scratch);
    });
  });
}

bool is_sparse(const Convolution& conv, FunctionRef<const float*(int64_t pixel)> input) {
  const Filter& filter = conv.filter;
  const int64_t pixels = conv.window.input_pixels();
  constexpr double kMostNonzeros = 0.45;
  constexpr int64_t kSamples = 5;
  // Fewer pixels do not pay for bringing the weights into the first-level cache.
  if (pixels == 0 || conv.window.output_pixels() < 32 || filter.groups > 1 || filter.reads_planes || filter.on_planes ||
      filter.outputs % kSparseColumns != 0)
    return false;
  if (!format_of(filter).paired) return false;
  int64_t zeros = 0;
  for (int64_t sample = 1; sample <= kSamples; ++sample) {
    const float* pixel = input((pixels / kSamples | 1) * sample % pixels);
    zeros += std::count(pixel, pixel + filter.inputs, 0.0F);
    if (3 * zeros < sample * filter.inputs) return false;  // Clearly dense.
  }
  return static_cast<double>(zeros) >= (1 - kMostNonzeros) * static_cast<double>(kSamples * filter.inputs);
}

Convolution group_of(Convolution conv, int64_t group) {
  const Filter& filter = conv.filter;
  conv.weights += group * format_of(filter).size();
  conv.input.data += group * filter.inputs;
  conv.output.data += group * filter.outputs;
  if (conv.bias) conv.bias += group * filter.outputs;
  if (conv.residual.data) conv.residual.data += group * filter.outputs;
  return conv;
}

void convolve_pixels(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch) {
  if (begin == end) return;
  if (conv.filter.reads_planes) {
    return convolve_stem_rows(conv, begin / conv.window.width().output, end / conv.window.width().output, scratch);
  }
  if (conv.filter.is_depthwise()) return depthwise_pixels(conv, begin, end, scratch);
  if (has_narrow_groups(conv)) {
    return convolve_grouped_rows(conv, begin / conv.window.width().output, end / conv.window.width().output, scratch);
  }
  if (conv.filter.groups == 1 && conv.window.is_pointwise()) {
    Gemm product = product_for(conv, begin, end - begin);
    product.a = rows_for(conv, begin, end - begin, scratch);
    return is_narrow_projection(conv) ? gemm_narrow(product, scratch) : gemm(product, scratch);
  }
  for (int64_t first = begin; first < end; first += kConvolutionBlock) {
    convolve_groups(conv, first, std::min(kConvolutionBlock, end - first), {0, conv.filter.groups}, scratch);
  }
}

void convolve_marked_pixels(const Convolution& conv, const bool* marks, ThreadPool& pool) {
  // Neighbours are taken together, so that they share each pass over the weights.
  pool.for_ranges(conv.window.output_pixels(), conv.filter.depth(), [&](int64_t begin, int64_t end, Scratch& scratch) {
    while ((begin = std::find(marks + begin, marks + end, true) - marks) < end) {
      const int64_t stop = std::find(marks + begin, marks + end, false) - marks;
      convolve_pixels(conv, std::exchange(begin, stop), stop, scratch);
    }
  });
}

void convolve(const Convolution& conv, ThreadPool& pool) {
  const Scratch::Frame frame(pool.scratch());
  if (conv.filter.small_tiles) return convolve_by_small_tiles(conv, pool);
  if (conv.filter.reads_planes) return convolve_stem(conv, pool);
  if (conv.filter.is_depthwise()) return depthwise(conv, pool);
  if (has_narrow_groups(conv)) return convolve_grouped(conv, pool);
  if (suits_winograd_line(conv)) return convolve_by_winograd_line(conv, pool);
  if (suits_winograd(conv)) return convolve_by_winograd(conv, pool);
  if (has_narrow_pixels(conv)) return convolve_by_lines(conv, pool);
  convolve_direct(conv, pool);
}

}  // namespace tinfer::kernels
