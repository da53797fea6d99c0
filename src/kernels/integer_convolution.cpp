#include "kernels/integer_convolution.hpp"

#include <algorithm>

#include "kernels/integer_depthwise.hpp"
#include "kernels/shares.hpp"

namespace tinfer::kernels {
namespace {

/// The output channels that a thread computes. Only a filter of one bundle is divided.
struct ChannelRange {
  int64_t first;
  int64_t count;
};

int64_t matrices_bytes(const ByteFilter& filter) {
  return filter.groups / filter.bundled_groups() * filter.matrix().bytes();
}

/// Packs a strip's width of the columns of a bundle, or its last ones.
void pack_filter_strip(const ByteFilter& filter, const uint8_t* weights, const int32_t* zeros, int64_t first,
                       uint8_t* strip, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  PackedBytes layout = filter.matrix();
  const int64_t columns = layout.columns = std::min(PackedBytes::kStripColumns, layout.columns - first);
  const int64_t pixel = filter.bundled_groups() * filter.inputs;
  const int64_t segment_taps = filter.segment_taps();
  const int64_t segment = round_up(filter.segment_bytes(), 4);
  const int64_t inputs = filter.inputs;
  const int64_t taps = filter.taps;
  auto* matrix = scratch.take<uint8_t>(columns * layout.depth);
  for (int64_t column = first; column < first + columns; ++column) {
    uint8_t* row = matrix + (column - first) * layout.depth;
    if (layout.depth != inputs * taps) std::fill_n(row, layout.depth, zeros[column]);
    row += column / filter.outputs * inputs;
    const uint8_t* from = weights + column * inputs * taps;
    for (int64_t tap = 0; taps > 1 && tap < taps; ++tap) {
      uint8_t* to = row + tap / segment_taps * segment + tap % segment_taps * pixel;
      if (filter.taps_first) {
        std::copy_n(from + tap * inputs, inputs, to);
      } else {
        for (int64_t channel = 0; channel < inputs; ++channel) to[channel] = from[channel * taps + tap];
      }
    }
    if (taps == 1) std::copy_n(from, inputs, row);
  }
  pack_byte_strips(matrix, true, layout, 0, 1, strip);
}

/// Padding of 0 adds nothing, which spares a small image much of the work on its first and last rows.
void mark_blank_lines(const WindowAxis& axis, BandRange range, int64_t pixels_each, ByteRows& rows) {
  const int64_t first_inside = ceil_div(-axis.source(range.first, 0), axis.stride);
  const int64_t last_outside = ceil_div(axis.input - axis.source(range.first, axis.kernel - 1), axis.stride);
  rows.blank_first_until = std::clamp<int64_t>(first_inside, 0, range.count) * pixels_each;
  rows.blank_last_from = std::clamp<int64_t>(last_outside, 0, range.count) * pixels_each;
}

/// `whole` has the results of the range, in all channels.
void multiply_band(const IntegerConvolution& conv, BandRange range, const IntegerGemm& whole, ChannelRange channels,
                   Scratch& scratch) {
  const ByteFilter& filter = conv.filter;
  const bool reads_further = filter.segment_bytes() % 4 != 0;
  const CodeBand band(conv.window, conv.input, range, reads_further ? std::optional<int64_t>(0) : std::nullopt,
                      scratch);
  const PackedBytes matrix = filter.matrix();
  ByteRows rows{.data = band.data(), .stride = conv.input.channels, .zero = conv.input.unsigned_zero()};
  if (!conv.window.is_pointwise()) {
    rows.starts = band.window_starts(scratch);
    rows.offsets = band.tap_offsets(conv.window.rank - (filter.segment_taps() > 1 ? 1 : 0), scratch);
    rows.segments = filter.taps / filter.segment_taps();
    // A line that is read past its end may reach pixels, which the sums of the rows count.
    if (rows.zero == 0 && rows.segments > 1 && !reads_further)
      mark_blank_lines(conv.window.axes[0], range, whole.rows / range.count, rows);
  }
  for (int64_t first = 0; first < filter.output_channels(); first += matrix.columns) {
    IntegerGemm bundle = whole.column_slice(first, matrix.columns);
    bundle.a = rows;
    bundle.a.data += first / filter.outputs * filter.inputs;
    bundle.b = matrix;
    bundle.b.data = conv.weights + first / matrix.columns * matrix.bytes();
    integer_gemm(channels.count < matrix.columns ? bundle.column_slice(channels.first, channels.count) : bundle,
                 scratch);
  }
}

void report_pixels(int64_t first, int64_t pixels, int64_t width, ChannelRange channels, FinishedRun finished) {
  if (channels.count == width) return finished(first * width, pixels * width);
  for (int64_t pixel = first; pixel < first + pixels; ++pixel) finished(pixel * width + channels.first, channels.count);
}

/// How many positions of the first axis a band has: few enough for the cache, but enough to pay for reading the weights
/// and for the rows that it shares with the next band.
int64_t band_positions(const IntegerConvolution& conv, int64_t pixels_each) {
  constexpr int64_t kBandBytes = 48 << 10;
  const WindowAxis& outer = conv.window.axes[0];
  const int64_t pixel_bytes = conv.input.channels + conv.filter.output_channels();
  const int64_t least_pixels = conv.filter.packed_bytes() > kBandBytes ? 528 : 48;
  const int64_t pixels = std::max(kBandBytes / pixel_bytes, least_pixels);
  return std::max(pixels / pixels_each, 2 * (outer.kernel - 1) * outer.dilation / outer.stride + 1);
}

/// Positions along the first axis are numbered through the batch.
void convolve_positions(const IntegerConvolution& conv, int64_t begin, int64_t end, ChannelRange channels,
                        FinishedRun finished, Scratch& scratch) {
  const ByteFilter& filter = conv.filter;
  const int64_t length = conv.window.axes[0].output;
  const int64_t pixels_each = conv.window.output_pixels() / conv.window.batch / length;
  const int64_t most = round_up(band_positions(conv, pixels_each), kDepthwiseRowsAtOnce);
  const auto* zeros = reinterpret_cast<const int32_t*>(conv.weights + matrices_bytes(filter));
  const IntegerGemm all{.a = {.data = conv.input.data},
                        .b = {.data = conv.weights, .columns = filter.output_channels()},
                        .b_zeros = filter.is_depthwise() ? nullptr : zeros,
                        .c = conv.output,
                        .c_stride = filter.output_channels(),
                        .epilogue = conv.epilogue};
  while (begin < end) {
    const Scratch::Frame frame(scratch);
    const int64_t left = std::min(end - begin, length - begin % length);
    const BandRange range{.image = begin / length, .first = begin % length, .count = left < most * 3 / 2 ? left : most};
    const IntegerGemm results = all.row_slice(begin * pixels_each, range.count * pixels_each);
    filter.is_depthwise() ? convolve_band_depthwise(conv, range, results, scratch)
                          : multiply_band(conv, range, results, channels, scratch);
    report_pixels(begin * pixels_each, results.rows, results.c_stride, channels, finished);
    begin += range.count;
  }
}

}  // namespace

int64_t ByteFilter::bundled_groups() const {
  int64_t bundled = std::clamp<int64_t>(PackedBytes::kStripColumns / std::max<int64_t>(outputs, 1), 1, groups);
  while (groups % bundled != 0) --bundled;
  return bundled;
}

PackedBytes ByteFilter::matrix() const {
  return {.depth = taps / segment_taps() * round_up(segment_bytes(), 4),
          .columns = bundled_groups() * outputs,
          .is_signed = is_signed};
}

int64_t ByteFilter::packed_bytes() const {
  if (is_depthwise()) return packed_depthwise_bytes(*this);
  return matrices_bytes(*this) + output_channels() * int64_t{sizeof(int32_t)};
}

void pack_byte_filter(const ByteFilter& filter, const uint8_t* weights, const int32_t* zeros, uint8_t* packed,
                      ThreadPool& pool) {
  if (filter.is_depthwise()) return pack_depthwise_bytes(filter, weights, zeros, packed);
  const PackedBytes matrix = filter.matrix();
  const int64_t strips = matrix.strips();
  const int64_t count = filter.groups / filter.bundled_groups() * strips;
  pool.for_ranges(count, matrix.strip_bytes(), [&](int64_t begin, int64_t end, Scratch& scratch) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t channel = strip / strips * matrix.columns;
      pack_filter_strip(filter, weights + channel * filter.inputs * filter.taps, zeros + channel,
                        strip % strips * PackedBytes::kStripColumns, packed + strip * matrix.strip_bytes(), scratch);
    }
  });
  std::copy_n(zeros, filter.output_channels(), reinterpret_cast<int32_t*>(packed + matrices_bytes(filter)));
}

void convolve_codes(IntegerConvolution conv, FinishedRun finished, ThreadPool& pool) {
  constexpr int64_t kLeastSharedWork = 1 << 19;
  constexpr int64_t kLightWeights = 128 << 10;
  constexpr int64_t kPixelsForHeavyWeights = 48;
  constexpr int64_t kChannelStep = 64;
  const ByteFilter& filter = conv.filter;
  const int64_t pixels = conv.window.output_pixels();
  if (conv.window.is_pointwise() && !conv.input.is_planar) conv.window = Window::pointwise(pixels);
  const int64_t positions = conv.window.batch * conv.window.axes[0].output;
  const ChannelRange all{.first = 0, .count = filter.output_channels()};
  const int64_t bytes = filter.packed_bytes();
  if (pool.threads() == 1 || (pixels + 4) * bytes < kLeastSharedWork) {
    return convolve_positions(conv, 0, positions, all, finished, pool.scratch());
  }
  const bool few_pixels = positions < pool.threads() || !fills_shares(pixels, pool) ||
                          (bytes > kLightWeights && pixels < kPixelsForHeavyWeights * pool.threads());
  if (few_pixels && filter.groups == 1 && all.count > kChannelStep) {
    return for_each_share(ceil_div(all.count, kChannelStep), pool, [&](int64_t begin, int64_t end, Scratch& scratch) {
      const int64_t first = begin * kChannelStep;
      if (begin == end) return;
      convolve_positions(conv, 0, positions, {first, std::min(end * kChannelStep, all.count) - first}, finished,
                         scratch);
    });
  }
  for_each_share(positions, pool, [&](int64_t begin, int64_t end, Scratch& scratch) {
    convolve_positions(conv, begin, end, all, finished, scratch);
  });
}

}  // namespace tinfer::kernels
