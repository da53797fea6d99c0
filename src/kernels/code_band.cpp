#include "kernels/code_band.hpp"

#include <cstring>
#include <span>

#include "core/error.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/code_band.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

void flip_code_signs(const uint8_t* from, int64_t count, uint8_t* to) {
  constexpr hn::ScalableTag<uint8_t> kTag;
  constexpr int64_t kBytes = hn::MaxLanes(kTag);
  for (int64_t i = 0; count < kBytes && i < count; ++i) to[i] = from[i] ^ 128;
  for (int64_t next = 0; count >= kBytes && next < count; next += kBytes) {
    const int64_t i = std::min(next, count - kBytes);
    hn::StoreU(hn::Xor(hn::LoadU(kTag, from + i), hn::Set(kTag, 128)), kTag, to + i);
  }
}

void interleave_code_planes(const uint8_t* from, int64_t plane, int64_t count, uint8_t flip, uint8_t* to) {
  constexpr hn::CappedTag<uint8_t, 32> kTag;
  constexpr int64_t kBytes = hn::MaxLanes(kTag);
  for (int64_t i = 0; count < kBytes && i < 3 * count; ++i) to[i] = from[i % 3 * plane + i / 3] ^ flip;
  for (int64_t next = 0; count >= kBytes && next < count; next += kBytes) {
    const int64_t i = std::min(next, count - kBytes);
    const auto channel = [&](int index) TINFER_INLINE_LAMBDA {
      return hn::Xor(hn::LoadU(kTag, from + index * plane + i), hn::Set(kTag, flip));
    };
    hn::StoreInterleaved3(channel(0), channel(1), channel(2), kTag, to + 3 * i);
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

/// Repeats the first `size` entries until there are `count` copies, each `distance` more than the one before.
int64_t repeat_further(int64_t* entries, int64_t size, int64_t count, int64_t distance) {
  for (int64_t copy = 1; size == 1 && copy < count; ++copy) entries[copy] = copy * distance;
  for (int64_t copy = 1; size > 1 && copy < count; ++copy) {
    for (int64_t i = 0; i < size; ++i) entries[copy * size + i] = entries[i] + copy * distance;
  }
  return size * count;
}

int64_t band_bytes(int64_t length, int64_t step) {
  constexpr int64_t kMostBytes = int64_t{1} << 40;
  if (step > 0 && length > kMostBytes / step) fail(ErrorCode::limit, "the padded image is too large");
  return length * step;
}

}  // namespace

CodeBand::CodeBand(const Window& window, const CodeImage& image, BandRange range, std::optional<int64_t> spare,
                   Scratch& scratch)
    : window_(window), image_(image), range_(range) {
  const WindowAxis& outer = window.axes[0];
  const int64_t first = outer.source(range.first, 0);
  const bool has_padding = std::ranges::any_of(std::span(window.axes).first(window.rank),
                                               [](const WindowAxis& axis) { return axis.padded_input() > axis.input; });
  const bool copies = spare || has_padding || image.is_signed || image.is_planar;
  set_steps(copies);
  if (!copies) {
    data_ = image.data + (range.image * outer.input + first) * steps_[0];
    return;
  }
  const auto length = [&](int64_t count) {
    return outer.source(range.first + count - 1, outer.kernel - 1) + 1 - first;
  };
  auto* band = scratch.take<uint8_t>(band_bytes(length(range.count + spare.value_or(0)), steps_[0]) + 64);
  copy_axis(0, range.image, first, length(range.count), band);
  data_ = band;
}

void CodeBand::set_steps(bool padded) {
  steps_[window_.rank - 1] = image_.channels;
  for (int axis = window_.rank - 1; axis > 0; --axis) {
    steps_[axis - 1] = band_bytes(padded ? window_.axes[axis].padded_input() : window_.axes[axis].input, steps_[axis]);
  }
}

void CodeBand::copy_axis(int axis, int64_t outer, int64_t first, int64_t length, uint8_t* to) const {
  const int64_t size = window_.axes[axis].input;
  const int64_t step = steps_[axis];
  const int64_t begin = std::clamp<int64_t>(-first, 0, length);
  const int64_t end = std::clamp<int64_t>(size - first, begin, length);
  std::memset(to, image_.unsigned_zero(), begin * step);
  if (axis + 1 < window_.rank) {
    const WindowAxis& inner = window_.axes[axis + 1];
    for (int64_t i = begin; i < end; ++i) {
      copy_axis(axis + 1, outer * size + first + i, -inner.pad_before, inner.padded_input(), to + i * step);
    }
  } else if (begin < end) {
    copy_pixels(outer * size + first + begin, end - begin, to + begin * step);
  }
  std::memset(to + end * step, image_.unsigned_zero(), (length - end) * step);
}

void CodeBand::copy_pixels(int64_t first, int64_t count, uint8_t* to) const {
  const int64_t channels = image_.channels;
  if (image_.is_planar) {
    const int64_t plane = window_.input_pixels() / window_.batch;
    const uint8_t* from = image_.data + range_.image * (channels - 1) * plane + first;
    TINFER_DISPATCH(interleave_code_planes)(from, plane, count, image_.is_signed ? 128 : 0, to);
  } else if (image_.is_signed) {
    TINFER_DISPATCH(flip_code_signs)(image_.data + first * channels, count * channels, to);
  } else {
    std::copy_n(image_.data + first * channels, count * channels, to);
  }
}

const int64_t* CodeBand::window_starts(Scratch& scratch) const {
  auto* starts = scratch.take<int64_t>(window_.output_pixels() / window_.batch / window_.axes[0].output * range_.count);
  starts[0] = 0;
  int64_t size = 1;
  for (int axis = window_.rank - 1; axis >= 0; --axis) {
    const WindowAxis& along = window_.axes[axis];
    const int64_t count = axis == 0 ? range_.count : along.output;
    if (count > 1) size = repeat_further(starts, size, count, along.stride * steps_[axis]);
  }
  return starts;
}

const int64_t* CodeBand::tap_offsets(int axes, Scratch& scratch) const {
  auto* offsets = scratch.take<int64_t>(window_.taps());
  offsets[0] = 0;
  int64_t size = 1;
  for (int axis = axes - 1; axis >= 0; --axis) {
    const WindowAxis& along = window_.axes[axis];
    if (along.kernel > 1) size = repeat_further(offsets, size, along.kernel, along.dilation * steps_[axis]);
  }
  return offsets;
}

}  // namespace tinfer::kernels
#endif
