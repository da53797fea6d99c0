#include "kernels/transposed_convolution.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/strided.hpp"
#include "kernels/copy.hpp"
#include "kernels/gemm.hpp"
#include "kernels/winograd.hpp"

namespace tinfer::kernels {
namespace {

constexpr int64_t kFewOutputs = 8;

/// The distance between the taps of one phase.
int64_t tap_period(const WindowAxis& axis) { return axis.stride / std::gcd(axis.stride, axis.dilation); }

/// The number of phases that have any tap.
int64_t phase_count(const WindowAxis& axis) { return std::min(axis.kernel, tap_period(axis)); }

struct Phase {
  Filter filter;
  Shape kernel;
  Shape last_taps;  ///< Its convolution meets the taps in reverse, so these come first.
  int64_t offset;   ///< Of its packed weights.
};

/// Visits the phases that have taps, and returns the size of all their packed weights.
int64_t for_each_phase(const Window& window, const Filter& filter, FunctionRef<void(const Phase&)> visit) {
  int64_t count = 1;
  for (int index = 0; index < window.rank; ++index) count *= phase_count(window.axes[index]);
  int64_t offset = 0;
  for (int64_t number = 0; number < count; ++number) {
    Phase phase{.filter = filter, .offset = offset};
    int64_t rest = number;
    for (int index = 0; index < window.rank; ++index) {
      const WindowAxis& axis = window.axes[index];
      const int64_t first = rest % phase_count(axis);
      rest /= phase_count(axis);
      phase.kernel.push_back(ceil_div(axis.kernel - first, tap_period(axis)));
      phase.last_taps.push_back(first + (phase.kernel[index] - 1) * tap_period(axis));
    }
    phase.filter.taps = phase.kernel.product();
    Window taps{.rank = window.rank};
    for (int index = 0; index < window.rank; ++index) taps.axes[index].kernel = phase.kernel[index];
    phase.filter.winograd = may_suit_winograd(taps);
    visit(phase);
    offset += phase.filter.packed_size();
  }
  return offset;
}

/// A phase along one axis. Padding cannot be negative, so its convolution may compute more than is wanted.
struct PhaseAxis {
  WindowAxis window;
  int64_t skipped;  ///< Results before the first that is wanted.
  int64_t wanted;
  int64_t target;  ///< The position of the first in the output.
};

PhaseAxis phase_axis(const WindowAxis& axis, int64_t kernel, int64_t last_tap) {
  // The last tap takes the input at `i` to `i * stride + shift`.
  const int64_t shift = last_tap * axis.dilation - axis.pad_before;
  const int64_t lead = floor_div(shift, axis.stride);
  const int64_t target = shift - lead * axis.stride;
  const int64_t wanted = ceil_div(axis.input - target, axis.stride);
  const int64_t dilation = axis.dilation / std::gcd(axis.stride, axis.dilation);
  const int64_t skipped = std::max<int64_t>(-lead, 0);
  const int64_t unpadded = lead + skipped + axis.output - (kernel - 1) * dilation;
  const int64_t output = std::max(skipped + wanted, unpadded);
  return {.window = {.input = axis.output,
                     .output = output,
                     .kernel = kernel,
                     .dilation = dilation,
                     .pad_before = lead + skipped,
                     .pad_after = output - unpadded},
          .skipped = skipped,
          .wanted = wanted,
          .target = target};
}

/// Writes each row of a 2-D phase straight to its pixels in the output.
void convolve_into_place(const Convolution& phase, float* output, const Placement& to, ThreadPool& pool) {
  const int64_t height = phase.window.axes[0].output;
  const int64_t width = phase.window.width().output;
  const int64_t cost = width * phase.filter.output_channels() * ceil_div(phase.filter.depth(), 8);
  pool.for_ranges(phase.window.output_rows(), cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
    Convolution part = phase;
    for (int64_t row = begin; row < end; ++row) {
      part.output = {.data = output + to.offset + row / height * to.strides[0] + row % height * to.strides[1],
                     .stride = to.strides[2],
                     .first = row * width};
      convolve_pixels(part, row * width, (row + 1) * width, scratch);
    }
  });
}

void convolve_phase(const Convolution& conv, const Phase& phase, ThreadPool& pool) {
  const int64_t channels = conv.filter.output_channels();
  Window window = conv.window;
  std::array<PhaseAxis, kMaxRank> axes;
  Shape computed{window.batch};
  Shape whole{window.batch};
  Shape wanted{window.batch};
  for (int index = 0; index < window.rank; ++index) {
    axes[index] = phase_axis(conv.window.axes[index], phase.kernel[index], phase.last_taps[index]);
    if (axes[index].wanted <= 0) return;
    window.axes[index] = axes[index].window;
    computed.push_back(axes[index].window.output);
    whole.push_back(conv.window.axes[index].input);
    wanted.push_back(axes[index].wanted);
  }
  for (Shape* shape : {&computed, &whole, &wanted}) shape->push_back(channels);

  Placement from = Placement::dense(computed);
  Placement to = Placement::dense(whole);
  for (int index = 0; index < window.rank; ++index) {
    from = from.moved(index + 1, axes[index].skipped);
    to = to.moved(index + 1, axes[index].target);
    to.strides[index + 1] *= conv.window.axes[index].stride;
  }
  Convolution part{.window = window,
                   .filter = phase.filter,
                   .weights = conv.weights + phase.offset,
                   .bias = conv.bias,
                   .input = conv.input,
                   .activation = conv.activation};
  const bool has_long_rows = window.rank == 2 && window.width().output >= kGemmRowStep;
  if (computed == wanted && has_long_rows && !part.filter.is_depthwise() && !suits_winograd(part)) {
    return convolve_into_place(part, conv.output.data, to, pool);
  }
  const Scratch::Frame frame(pool.scratch());
  part.output = {.data = pool.scratch().take<float>(computed.product()), .stride = channels};
  convolve(part, pool);
  Tensor output = Tensor::view(DType::float32, whole, conv.output.data);
  copy(wanted, Tensor::view(DType::float32, computed, part.output.data), from, output, to, pool);
}

/// Gives every output pixel the value of one that no tap reaches.
void fill_with_bias(const Convolution& conv) {
  const int64_t channels = conv.filter.output_channels();
  float* first = conv.output[0];
  for (int64_t channel = 0; channel < channels; ++channel) first[channel] = conv.bias ? conv.bias[channel] : 0;
  activate(conv.activation, first, first, channels);
  const int64_t size = conv.window.input_pixels() * channels;
  for (int64_t done = channels; done < size; done *= 2) std::copy_n(first, std::min(done, size - done), first + done);
}

/// Whether the output channels, as at the end of a decoder, would leave most lanes of a phase's vectors idle.
bool has_few_outputs(const Filter& filter) { return filter.groups == 1 && filter.outputs <= kFewOutputs; }

/// One product gives each input pixel's share of every tap of every output channel. They are then added in place,
/// to the positions from `begin` up to `end` along the first axis of one output image.
void multiply_and_spread(const Convolution& conv, int64_t image, int64_t begin, int64_t end, Scratch& scratch) {
  const Filter filter = conv.filter;
  const Window& window = conv.window;
  const WindowAxis& axis = window.axes[0];
  const auto input_at = [&](int64_t position) {
    const int64_t step = window.output_pixels() / window.batch / axis.output;
    return (image * axis.output + std::clamp<int64_t>(position, 0, axis.output)) * step;
  };
  const int64_t target_step = window.input_pixels() / window.batch / axis.input;
  const int64_t first_target = (image * axis.input + begin) * target_step;
  const int64_t targets = (end - begin) * target_step;
  float* output = conv.output[first_target];
  for (int64_t channel = 0; channel < filter.outputs; ++channel) {
    const float bias = conv.bias ? conv.bias[channel] : 0;
    for (int64_t i = 0; i < targets; ++i) output[i * filter.outputs + channel] = bias;
  }

  const int64_t columns = filter.outputs * filter.taps;
  const int64_t block = window.block_size(4 * kGemmRowStep);
  const int64_t stop = input_at(ceil_div(end + axis.pad_before, axis.stride));
  for (int64_t first = input_at(ceil_div(begin - axis.source(0, axis.kernel - 1), axis.stride)); first < stop;
       first += block) {
    const Scratch::Frame frame(scratch);
    const int64_t count = std::min(block, stop - first);
    float* shares = scratch.take<float>(count * columns);
    gemm({.rows = count,
          .a = {.data = conv.input[first], .stride = conv.input.stride},
          .b = {.data = conv.weights, .depth = filter.inputs, .columns = columns},
          .c = shares,
          .c_stride = columns});
    const int64_t* pixels = window.source_pixels(first, count, scratch);
    for (int64_t entry = 0; entry < count * filter.taps; ++entry, shares += filter.outputs) {
      const auto target = static_cast<uint64_t>(pixels[entry] - first_target);
      if (target >= targets) continue;
// With a constant bound, the loop is unrolled instead of being vectorised for lengths that it never has.
#pragma GCC unroll 8
      for (int64_t channel = 0; channel < kFewOutputs; ++channel) {
        if (channel == filter.outputs) break;
        output[target * filter.outputs + channel] += shares[channel];
      }
    }
  }
  activate(conv.activation, output, output, targets * filter.outputs);
}

void spread_products(const Convolution& conv, ThreadPool& pool) {
  const int64_t height = conv.window.axes[0].input;
  const int64_t parts = std::clamp<int64_t>(height / 16, 1, ceil_div(pool.threads(), conv.window.batch));
  pool.for_each(conv.window.batch * parts, [&](int64_t task, Scratch& scratch) {
    multiply_and_spread(conv, task / parts, height * (task % parts) / parts, height * (task % parts + 1) / parts,
                        scratch);
  });
}

void pack_for_spreading(const Filter& filter, const float* weights, const float* scale, float* packed) {
  const int64_t columns = filter.outputs * filter.taps;
  std::vector<float> by_tap;
  by_tap.reserve(filter.inputs * columns);
  for (const float* row = weights; row < weights + filter.inputs * columns; row += columns) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t channel = column % filter.outputs;
      by_tap.push_back(row[channel * filter.taps + column / filter.outputs] * (scale ? scale[channel] : 1));
    }
  }
  pack_matrix(
      {.data = by_tap.data(), .depth = filter.inputs, .columns = columns, .depth_stride = columns, .column_stride = 1},
      packed);
}

}  // namespace

int64_t transposed_filter_size(const Window& window, const Filter& filter) {
  if (has_few_outputs(filter)) return packed_size(filter.inputs, filter.outputs * filter.taps);
  return for_each_phase(window, filter, [](const Phase&) {});
}

void pack_transposed_filter(const Window& window, const Filter& filter, const float* weights, const float* scale,
                            float* packed, ThreadPool& pool) {
  if (has_few_outputs(filter)) return pack_for_spreading(filter, weights, scale, packed);
  Shape stored{filter.groups, filter.inputs, filter.outputs};
  for (int index = 0; index < window.rank; ++index) stored.push_back(window.axes[index].kernel);
  for_each_phase(window, filter, [&](const Phase& phase) {
    Shape shape{filter.groups, filter.outputs, filter.inputs};
    Placement from = Placement::dense(stored);
    std::swap(from.strides[1], from.strides[2]);
    for (int index = 0; index < window.rank; ++index) {
      shape.push_back(phase.kernel[index]);
      from = from.moved(index + 3, phase.last_taps[index]);
      from.strides[index + 3] *= -tap_period(window.axes[index]);
    }
    Tensor part(DType::float32, shape);
    copy(Tensor::view(DType::float32, stored, weights), from, part, pool);
    pack_filter(phase.filter, part.data<float>(), scale, packed + phase.offset, pool);
  });
}

void convolve_transposed(const Convolution& conv, ThreadPool& pool) {
  const auto has_gaps = [](const WindowAxis& axis) { return phase_count(axis) < axis.stride; };
  if (conv.window.output_pixels() == 0) return fill_with_bias(conv);
  if (has_few_outputs(conv.filter)) return spread_products(conv, pool);
  if (std::any_of(conv.window.axes.begin(), conv.window.axes.begin() + conv.window.rank, has_gaps))
    fill_with_bias(conv);
  for_each_phase(conv.window, conv.filter, [&](const Phase& phase) { convolve_phase(conv, phase, pool); });
}

}  // namespace tinfer::kernels
