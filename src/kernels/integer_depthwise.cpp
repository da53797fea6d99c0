#include "kernels/integer_depthwise.hpp"

#include <algorithm>
#include <cstring>

#ifndef TINFER_KERNELS_INTEGER_DEPTHWISE_ONCE
#define TINFER_KERNELS_INTEGER_DEPTHWISE_ONCE
namespace tinfer::kernels {
namespace {

/// The packed weights, less their zero points: rows of int32 with an entry for each channel.
struct DepthwiseRows {
  /// The sums of the weights. Then the first entry of a row tells whether every weight fits in a signed byte.
  static constexpr int64_t kSums = 0;
  static constexpr int64_t kFitsBytes = 1;

  explicit DepthwiseRows(const ByteFilter& filter)
      : width(round_up(filter.groups, PackedBytes::kStripColumns)),
        taps(filter.taps),
        lines(filter.adjacent_taps == 3 || filter.adjacent_taps == 5 ? taps / filter.adjacent_taps : 0) {}

  int64_t tap(int64_t index) const { return (2 + index) * width; }
  /// Four bytes, for the last four pixels of a line of the window. Half 0 is for the pixels that end one earlier.
  int64_t quad(int64_t line, int64_t half) const { return tap(taps + 2 * line + half); }

  int64_t width;
  int64_t taps;
  int64_t lines;
};

}  // namespace
}  // namespace tinfer::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer_epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr int kDepthwiseVectors = 4;
/// The sums of a run of pixels stay in the first-level cache until the epilogue takes them.
constexpr int64_t kDepthwiseRun = 16;

/// One vector of channels of a run of pixels.
struct DepthwiseRun {
  const uint8_t* input;
  const int32_t* weights;
  const int32_t* start;  ///< The bias, with what the input's zero point adds.
  int64_t pixels;
  int32_t* sums;
  int64_t sums_step;  ///< Between pixels. Rows are `kDepthwiseRun` pixels apart.
};

/// Moves the four bytes of each lane down by one, and puts the lane's byte of `pixel` on top.
HWY_INLINE IntVector push_pixel(IntVector quads, const uint8_t* pixel) {
  const auto kept = hn::BitCast(kIntTag, hn::ShiftRight<8>(hn::BitCast(hn::Rebind<uint32_t, Floats>(), quads)));
#if HWY_TARGET <= HWY_AVX3
  const IntVector bytes = hn::LoadDup128(kIntTag, reinterpret_cast<const int32_t*>(pixel));
  return {
      _mm512_mask_shuffle_epi8(kept.raw, 0x8888888888888888, bytes.raw, hn::ShiftLeft<24>(hn::Iota(kIntTag, 0)).raw)};
#else
  return hn::Or(kept, hn::ShiftLeft<24>(hn::PromoteTo(kIntTag, hn::LoadU(kCodeTag, pixel))));
#endif
}

/// A square window that slides along several rows. A register keeps the last four pixels of each input row, so that one
/// dot product takes in up to four taps.
template <int kSize, int kStride>
struct SlidingQuads {
  static constexpr int kRows = kRegisters == 32 && kStride * kSize < 10 ? kDepthwiseRowsAtOnce : 2;
  static constexpr int kInputRows = (kRows - 1) * kStride + kSize;

  static HWY_NOINLINE void run(const DepthwiseRun run, const DepthwiseRows& rows, int64_t row_step, int64_t step) {
    IntVector weights[2][kSize];
    TINFER_UNROLL
    for (int i = 0; i < 2 * kSize; ++i) weights[i % 2][i / 2] = load_ints(run.weights + rows.quad(i / 2, i % 2));
    IntVector quads[kInputRows];
    TINFER_UNROLL
    for (int row = 0; row < kInputRows; ++row) quads[row] = broadcast_int(0);
    const uint8_t* input = run.input;
    const auto push = [&](int pixels) TINFER_INLINE_LAMBDA {
      TINFER_UNROLL
      for (int pixel = 0; pixel < pixels; ++pixel, input += step) {
        TINFER_UNROLL
        for (int row = 0; row < kInputRows; ++row) quads[row] = push_pixel(quads[row], input + row * row_step);
      }
    };
    push(kSize - kStride);
    const IntVector start = load_ints(run.start);
    int32_t* to = run.sums;
    for (int64_t x = 0; x < run.pixels; ++x, to += run.sums_step) {
      IntVector sums[kRows];
      const auto multiply = [&](int half) TINFER_INLINE_LAMBDA {
        TINFER_UNROLL
        for (int i = 0; i < kRows * kSize; ++i) {
          const int row = i % kRows;
          const int line = i / kRows;
          sums[row] = add_byte_products<kMayHaveVnni>(sums[row], quads[row * kStride + line], weights[half][line]);
        }
      };
      TINFER_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row] = start;
      push(kStride - 1);
      if constexpr (kSize > 4) multiply(0);
      push(1);
      multiply(1);
      TINFER_UNROLL
      for (int row = 0; row < kRows; ++row) store_ints(sums[row], to + row * kDepthwiseRun * run.sums_step, AllLanes());
    }
  }
};

/// Any window, and weights of nine bits.
void multiply_each_tap(const DepthwiseRun run, const DepthwiseRows& rows, const int64_t* starts,
                       const int64_t* offsets) {
  constexpr int kPixels = 4;
  for (int64_t x = 0; x < run.pixels; x += kPixels) {
    IntVector sums[kPixels];
    const uint8_t* windows[kPixels];
    TINFER_UNROLL
    for (int i = 0; i < kPixels; ++i) {
      sums[i] = load_ints(run.start);
      windows[i] = run.input + starts[std::min(x + i, run.pixels - 1)];
    }
    for (int64_t tap = 0; tap < rows.taps; ++tap) {
      const IntVector weight = load_ints(run.weights + rows.tap(tap));
      TINFER_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        sums[i] += multiply_small(hn::PromoteTo(kIntTag, hn::LoadU(kCodeTag, windows[i] + offsets[tap])), weight);
      }
    }
    TINFER_UNROLL
    for (int i = 0; i < kPixels; ++i) store_ints(sums[i], run.sums + (x + i) * run.sums_step, AllLanes());
  }
}

HWY_INLINE void put_sums(const IntegerResults<kDepthwiseVectors>& results, int64_t vectors, int64_t first,
                         int64_t pixels, const int32_t* sums) {
  switch (vectors) {
    case 1: return results.put<1>(first, pixels, sums);
    case 2: return results.put<2>(first, pixels, sums);
    case 3: return results.put<3>(first, pixels, sums);
    default: return results.put<4>(first, pixels, sums);
  }
}

/// Covers the results, in rows of `width` pixels with calls of `sum(run, row, x)`, which gives the sums of `rows` rows.
template <class Sum>
HWY_INLINE void for_each_depthwise_run(const IntegerConvolution& conv, const CodeBand& band, const IntegerGemm& results,
                                       int64_t width, int64_t rows, const Sum& sum) {
  constexpr int64_t kColumns = kDepthwiseVectors * kLanes;
  HWY_ALIGN int32_t sums[kDepthwiseRowsAtOnce * kDepthwiseRun * kColumns];
  HWY_ALIGN int32_t starts[kColumns];
  const int64_t height = results.rows / width;
  const IntVector zero = broadcast_int(conv.input.unsigned_zero());
  for (int64_t column = 0; column < conv.filter.groups; column += kColumns) {
    const int64_t columns = std::min(kColumns, conv.filter.groups - column);
    const int64_t step = round_up(columns, kLanes);
    const auto* weights = reinterpret_cast<const int32_t*>(conv.weights) + column;
    for_each_vector(columns, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
      const IntVector bias = conv.epilogue.bias ? load_ints(conv.epilogue.bias + column + i, lanes) : broadcast_int(0);
      store_ints(bias - zero * load_ints(weights + DepthwiseRows::kSums + i), starts + i, AllLanes());
    });
    const IntegerResults<kDepthwiseVectors> finish(results, column, columns);
    for (int64_t row = 0; row < height; row += rows) {
      for (int64_t x = 0; x < width; x += kDepthwiseRun) {
        const int64_t pixels = std::min(kDepthwiseRun, width - x);
        for (int64_t i = 0; i < columns; i += kLanes) {
          sum(DepthwiseRun{band.data() + column + i, weights + i, starts + i, pixels, sums + i, step}, row, x);
        }
        for (int64_t i = 0; i < std::min(rows, height - row); ++i) {
          put_sums(finish, step / kLanes, (row + i) * width + x, pixels, sums + i * kDepthwiseRun * step);
        }
      }
    }
  }
}

}  // namespace

void convolve_band_depthwise(const IntegerConvolution& conv, BandRange range, const IntegerGemm& results, bool slides,
                             Scratch& scratch) {
  const Window& window = conv.window;
  const DepthwiseRows rows(conv.filter);
  const CodeBand band(window, conv.input, range, slides ? kDepthwiseRowsAtOnce - 1 : 0, scratch);
  if constexpr (kMayHaveVnni) {
    const WindowAxis& axis = window.width();
    const auto slide = [&]<int kSize, int kStride>(SlidingQuads<kSize, kStride> kernel) HWY_ATTR {
      for_each_depthwise_run(conv, band, results, axis.output, kernel.kRows,
                             [&](DepthwiseRun run, int64_t row, int64_t x) HWY_ATTR {
                               run.input += (row * band.step(0) + x * band.step(1)) * kStride;
                               kernel.run(run, rows, band.step(0), band.step(1));
                             });
    };
    if (slides && axis.kernel == 3) return axis.stride == 1 ? slide(SlidingQuads<3, 1>()) : slide(SlidingQuads<3, 2>());
    if (slides) return axis.stride == 1 ? slide(SlidingQuads<5, 1>()) : slide(SlidingQuads<5, 2>());
  }
  const int64_t* starts = band.window_starts(scratch);
  const int64_t* offsets = band.tap_offsets(window.rank, scratch);
  for_each_depthwise_run(conv, band, results, results.rows, 1, [&](DepthwiseRun run, int64_t, int64_t x) HWY_ATTR {
    multiply_each_tap(run, rows, starts + x, offsets);
  });
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

bool can_slide_quads(const IntegerConvolution& conv) {
  const WindowAxis& height = conv.window.axes[0];
  const WindowAxis& width = conv.window.width();
  const DepthwiseRows rows(conv.filter);
  return conv.window.rank == 2 && rows.lines == width.kernel && height.dilation == 1 && width.stride <= 2 &&
         height.stride == width.stride && active_target != Target::baseline && uses_byte_dot_products() &&
         reinterpret_cast<const int32_t*>(conv.weights)[DepthwiseRows::kFitsBytes * rows.width];
}

}  // namespace

int64_t packed_depthwise_bytes(const ByteFilter& filter) {
  const DepthwiseRows rows(filter);
  return rows.quad(rows.lines, 0) * int64_t{sizeof(int32_t)};
}

void pack_depthwise_bytes(const ByteFilter& filter, const uint8_t* weights, const int32_t* zeros, uint8_t* packed) {
  const DepthwiseRows rows(filter);
  const int64_t size = filter.adjacent_taps;
  std::memset(packed, 0, packed_depthwise_bytes(filter));
  bool fits_bytes = true;
  for (int64_t channel = 0; channel < filter.groups; ++channel) {
    int32_t* column = reinterpret_cast<int32_t*>(packed) + channel;
    for (int64_t tap = 0; tap < filter.taps; ++tap, ++weights) {
      const int32_t weight = (filter.is_signed ? static_cast<int8_t>(*weights) : *weights) - zeros[channel];
      column[DepthwiseRows::kSums] += weight;
      column[rows.tap(tap)] = weight;
      fits_bytes &= weight == static_cast<int8_t>(weight);
      if (rows.lines == 0) continue;
      const int64_t place = tap % size + 4 - size;
      auto* quad = reinterpret_cast<int8_t*>(column + rows.quad(tap / size, place < 0 ? 0 : 1));
      quad[std::max<int64_t>(place, 0)] = static_cast<int8_t>(weight);
    }
  }
  reinterpret_cast<int32_t*>(packed)[DepthwiseRows::kFitsBytes * rows.width] = fits_bytes;
}

void convolve_band_depthwise(const IntegerConvolution& conv, BandRange range, const IntegerGemm& results,
                             Scratch& scratch) {
  TINFER_DISPATCH(convolve_band_depthwise)(conv, range, results, can_slide_quads(conv), scratch);
}

}  // namespace tinfer::kernels
#endif
