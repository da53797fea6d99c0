// Each vector of the output is put together from a few vectors of the inputs, by a permutation of each.
#include "kernels/select_channels.hpp"

#include <algorithm>
#include <bit>

#include "kernels/shares.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/select_channels.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// One load, and the lanes of an output vector that it fills.
struct ChannelPick {
  int32_t order[kLanes];  ///< The lane that each lane comes from, or -1.
  Pixels<const float> from;
  int64_t lanes;
  bool is_last;  ///< For its output vector.
};

/// Writes the picks for one vector's worth of sources, and returns their end.
ChannelPick* plan_picks(std::span<const Pixels<const float>> images, std::span<const ChannelSource> sources,
                        ChannelPick* pick) {
  for (uint32_t left = (1U << sources.size()) - 1; left != 0; ++pick) {
    const ChannelSource first = sources[std::countr_zero(left)];
    const Pixels<const float>& image = images[first.image];
    *pick = {.from = {.data = image.data + first.channel, .stride = image.stride},
             .lanes = std::min(kLanes, image.stride - first.channel)};
    std::fill_n(pick->order, kLanes, -1);
    for (uint32_t rest = left; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      const int64_t offset = sources[lane].channel - first.channel;
      if (sources[lane].image != first.image || offset < 0 || offset >= kLanes) continue;
      pick->order[lane] = static_cast<int32_t>(offset);
      left ^= 1U << lane;
    }
    pick->is_last = left == 0;
  }
  return pick;
}

template <int kPixels>
void pick_pixels(const ChannelPick* pick, int64_t first, int64_t channels, float* output) {
  const hn::RebindToSigned<Floats> tag;
  for_each_vector(channels, [&](int64_t channel, auto lanes) TINFER_INLINE_LAMBDA {
    Vector results[kPixels];
    TINFER_UNROLL
    for (Vector& result : results) result = zeros();
    do {
      const auto order = hn::LoadU(tag, pick->order);
      const auto kept = hn::RebindMask(kFloatTag, hn::Lt(order, hn::Zero(tag)));
      const auto indices = hn::IndicesFromVec(kFloatTag, hn::Max(order, hn::Zero(tag)));
      const float* from = pick->from[first];
      TINFER_UNROLL
      for (Vector& result : results) {
        result = hn::IfThenElse(kept, result, hn::TableLookupLanes(load(from, pick->lanes), indices));
        from += pick->from.stride;
      }
    } while (!pick++->is_last);
    TINFER_UNROLL
    for (int pixel = 0; pixel < kPixels; ++pixel)
      store(results[pixel], output + (first + pixel) * channels + channel, lanes);
  });
}

}  // namespace

void select_pixels(std::span<const Pixels<const float>> images, std::span<const ChannelSource> sources, int64_t begin,
                   int64_t end, float* output, Scratch& scratch) {
  constexpr int kTile = 8;
  const int64_t channels = std::ssize(sources);
  const Scratch::Frame frame(scratch);
  auto* picks = scratch.take<ChannelPick>(channels);
  ChannelPick* next = picks;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    next = plan_picks(images, sources.subspan(channel, std::min(kLanes, channels - channel)), next);
  }
  for (; begin + kTile <= end; begin += kTile) pick_pixels<kTile>(picks, begin, channels, output);
  for (; begin < end; ++begin) pick_pixels<1>(picks, begin, channels, output);
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void select_channels(std::span<const Pixels<const float>> images, std::span<const ChannelSource> sources,
                     int64_t pixels, float* output, ThreadPool& pool) {
  const auto select = [&](int64_t begin, int64_t end, Scratch& scratch) {
    TINFER_DISPATCH(select_pixels)(images, sources, begin, end, output, scratch);
  };
  fills_shares(pixels, pool) ? for_each_share(pixels, pool, select) : select(0, pixels, pool.scratch());
}

}  // namespace tinfer::kernels
#endif
