#include "kernels/code_images.hpp"

#include <algorithm>
#include <bit>

#include "core/vectorized.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/code_images.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR
/// The reach of a byte shuffle on every target.
constexpr int kPickBytes = 16;
constexpr hn::FixedTag<uint8_t, kPickBytes> kPickTag;

/// One load, and the bytes of an output vector that it fills.
struct BytePick {
  uint8_t order[kPickBytes];  ///< The byte that each byte comes from, or 0x80.
  Pixels<const uint8_t> from;
};

/// Writes the picks for one vector's worth of sources, and returns their end. No load leaves its pixel.
BytePick* plan_byte_picks(std::span<const Pixels<const uint8_t>> images, const ChannelSource* sources, BytePick* pick) {
  for (uint32_t left = (1U << kPickBytes) - 1; left != 0; ++pick) {
    const ChannelSource first = sources[std::countr_zero(left)];
    const Pixels<const uint8_t>& image = images[first.image];
    const int64_t start = std::min(first.channel, image.stride - kPickBytes);
    pick->from = {.data = image.data + start, .stride = image.stride};
    for (int lane = 0; lane < kPickBytes; ++lane) {
      const int64_t offset = sources[lane].channel - start;
      const bool reaches = sources[lane].image == first.image && offset >= 0 && offset < kPickBytes;
      pick->order[lane] = reaches ? offset : 0x80;
      if (reaches) left &= ~(1U << lane);
    }
  }
  return pick;
}

template <int kPixels>
HWY_INLINE void pick_bytes(std::span<const BytePick> picks, int64_t first, Pixels<uint8_t> y) {
  hn::Vec128<uint8_t> results[kPixels];
  TINFER_UNROLL
  for (auto& result : results) result = hn::Zero(kPickTag);
  for (const BytePick& pick : picks) {
    const auto order = hn::LoadU(kPickTag, pick.order);
    TINFER_UNROLL
    for (int i = 0; i < kPixels; ++i)
      results[i] |= hn::TableLookupBytesOr0(hn::LoadU(kPickTag, pick.from[first + i]), order);
  }
  TINFER_UNROLL
  for (int i = 0; i < kPixels; ++i) hn::StoreU(results[i], kPickTag, y[first + i]);
}
#endif

/// The maxima down the columns are taken first, along whole rows of pixels, so that no lane is idle.
template <class T>
void maximize_typed_rows(const Window& window, Pixels<const uint8_t> x, int64_t begin, int64_t end, uint8_t* y,
                         Scratch& scratch) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kBytes = hn::MaxLanes(kTag);
  const WindowAxis width = window.width();
  const int64_t channels = x.stride;
  const int64_t lines = window.lines();
  // Both have room for a whole vector at the last pixel.
  const int64_t size = width.padded_input() * channels + kBytes;
  T* columns = scratch.take<T>(size);
  T* maxima = scratch.take<T>(width.output * channels + kBytes);
  auto* rows = scratch.take<int64_t>(lines);
  for (int64_t row = begin; row < end; ++row) {
    window.source_rows(row, rows);
    std::fill_n(columns, size, hwy::LowestValue<T>());
    T* inside = columns + width.pad_before * channels;
    for (const int64_t source_row : std::span(rows, lines)) {
      if (source_row == kPadding) continue;
      const T* source = reinterpret_cast<const T*>(x[source_row * width.input]);
      for (int64_t i = 0; i < width.input * channels; ++i) inside[i] = std::max(inside[i], source[i]);
    }
    for (int64_t pixel = 0; pixel < width.output; ++pixel) {
      for (int64_t channel = 0; channel < channels; channel += kBytes) {
        const T* first = columns + pixel * width.stride * channels + channel;
        auto most = hn::LoadU(kTag, first);
        for (int64_t tap = 1; tap < width.kernel; ++tap) {
          most = hn::Max(most, hn::LoadU(kTag, first + tap * width.dilation * channels));
        }
        hn::StoreU(most, kTag, maxima + pixel * channels + channel);
      }
    }
    std::copy_n(maxima, width.output * channels, reinterpret_cast<T*>(y) + row * width.output * channels);
  }
}

}  // namespace

void maximize_code_rows(const Window& window, Pixels<const uint8_t> x, bool is_signed, int64_t begin, int64_t end,
                        uint8_t* y, Scratch& scratch) {
  (is_signed ? maximize_typed_rows<int8_t> : maximize_typed_rows<uint8_t>)(window, x, begin, end, y, scratch);
}

void select_code_pixels(std::span<const Pixels<const uint8_t>> images, std::span<const ChannelSource> sources,
                        int64_t begin, int64_t end, uint8_t* y) {
  const int64_t channels = std::ssize(sources);
#if HWY_TARGET != HWY_SCALAR
  constexpr int kTile = 8;
  if (channels >= kPickBytes && std::ranges::all_of(images, [](const auto& x) { return x.stride >= kPickBytes; })) {
    for (int64_t next = 0; next < channels; next += kPickBytes) {
      const int64_t channel = std::min(next, channels - kPickBytes);
      BytePick planned[kPickBytes];
      const std::span<const BytePick> picks(planned, plan_byte_picks(images, &sources[channel], planned));
      const Pixels<uint8_t> output{.data = y + channel, .stride = channels};
      int64_t pixel = begin;
      for (; pixel + kTile <= end; pixel += kTile) pick_bytes<kTile>(picks, pixel, output);
      for (; pixel < end; ++pixel) pick_bytes<1>(picks, pixel, output);
    }
    return;
  }
#endif
  for (int64_t channel = 0; channel < channels; ++channel) {
    const Pixels<const uint8_t> image = images[sources[channel].image];
    const int64_t from = sources[channel].channel;
    for (int64_t pixel = begin; pixel < end; ++pixel) y[pixel * channels + channel] = image[pixel][from];
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void maximize_codes(const Window& window, Pixels<const uint8_t> x, bool is_signed, uint8_t* y, ThreadPool& pool) {
  pool.for_ranges(window.output_rows(), window.width().input * window.lines() * x.stride / 4,
                  [&](int64_t begin, int64_t end, Scratch& scratch) {
                    TINFER_DISPATCH(maximize_code_rows)(window, x, is_signed, begin, end, y, scratch);
                  });
}

void sum_codes(const uint8_t* x, bool is_signed, AxisView view, int64_t* sums, Scratch& scratch) {
  // Short rows are added several at a time, in 16 bits for as long as those cannot overflow.
  constexpr int64_t kMostTerms = 256;
  const int64_t width = view.inner * std::max<int64_t>(1, std::min(view.length / 8, 256 / view.inner));
  const int64_t size = view.length * view.inner;
  const uint8_t flip = is_signed ? 0x80 : 0;
  const Scratch::Frame frame(scratch);
  auto* partial = scratch.take<uint16_t>(width);
  vectorized([=] {
    std::fill_n(sums, view.inner, -view.length * flip);
    for (int64_t first = 0; first < size; first += kMostTerms * width) {
      std::fill_n(partial, width, 0);
      for (int64_t start = first; start < std::min(size, first + kMostTerms * width); start += width) {
        const int64_t count = std::min(width, size - start);
        for (int64_t i = 0; i < count; ++i) partial[i] += static_cast<uint8_t>(x[start + i] ^ flip);
      }
      for (int64_t start = 0; start < width; start += view.inner) {
        for (int64_t i = 0; i < view.inner; ++i) sums[i] += partial[start + i];
      }
    }
  });
}

void select_code_channels(std::span<const Pixels<const uint8_t>> images, std::span<const ChannelSource> sources,
                          int64_t pixels, uint8_t* y, ThreadPool& pool) {
  // Each vector of channels makes a pass over the pixels, so those should stay in the cache.
  const int64_t block = std::max<int64_t>(256, (16 << 10) / std::ssize(sources));
  pool.for_ranges(pixels, std::ssize(sources) / 2, [&](int64_t begin, int64_t end, Scratch&) {
    for (; begin < end; begin += block) {
      TINFER_DISPATCH(select_code_pixels)(images, sources, begin, std::min(begin + block, end), y);
    }
  });
}

}  // namespace tinfer::kernels
#endif
