#include "kernels/code_lookup.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/code_lookup.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET <= HWY_AVX2
constexpr hn::ScalableTag<uint8_t> kLookupTag;
constexpr int64_t kLookupLanes = hn::MaxLanes(kLookupTag);
using LookupVector = hn::Vec<hn::ScalableTag<uint8_t>>;

/// A shuffle reads sixteen entries, and gives zero for a negative index. Each part of a half of the table is kept as
/// its difference from the one before, so the parts up to the right one add up to the entry.
class ShuffledTable {
 public:
  explicit ShuffledTable(const CodeTable& table) {
    const auto part = [&](int64_t index) HWY_ATTR { return hn::LoadDup128(kLookupTag, &table[16 * index]); };
    for (int i = 0; i < 16; ++i) parts_[i] = i % 8 == 0 ? part(i) : part(i) ^ part(i - 1);
  }

  HWY_INLINE LookupVector operator()(LookupVector codes) const {
    const LookupVector top_bit = hn::Set(kLookupTag, 0x80);
    LookupVector index = hn::AndNot(top_bit, codes);
    LookupVector low = hn::Zero(kLookupTag);
    LookupVector high = low;
    TINFER_UNROLL
    for (int i = 0; i < 8; ++i, index -= hn::Set(kLookupTag, 16)) {
      low ^= hn::TableLookupBytesOr0(parts_[i], index);
      high ^= hn::TableLookupBytesOr0(parts_[8 + i], index);
    }
    return hn::IfThenElse(hn::TestBit(codes, top_bit), high, low);
  }

 private:
  LookupVector parts_[16];
};

/// Without masks for bytes, a row must fill a vector.
template <class Table>
void look_up_vectors(const Table table, const uint8_t* x, int64_t rows, int64_t width, uint8_t* y, int64_t y_stride) {
  const int64_t whole = width / kLookupLanes * kLookupLanes;
  const auto map = [&](int64_t i) HWY_ATTR { hn::StoreU(table(hn::LoadU(kLookupTag, x + i)), kLookupTag, y + i); };
  for (int64_t row = 0; row < rows; ++row, x += width, y += y_stride) {
#if HWY_TARGET > HWY_AVX3
    const LookupVector last = hn::LoadU(kLookupTag, x + width - kLookupLanes);
#endif
    for (int64_t i = 0; i < whole; i += kLookupLanes) map(i);
    if (whole == width) continue;
#if HWY_TARGET <= HWY_AVX3
    const auto rest = hn::FirstN(kLookupTag, width - whole);
    hn::BlendedStore(table(hn::MaskedLoad(rest, kLookupTag, x + whole)), rest, kLookupTag, y + whole);
#else
    hn::StoreU(table(last), kLookupTag, y + width - kLookupLanes);
#endif
  }
}
#endif

#if HWY_TARGET <= HWY_AVX3
/// VBMI permutes the bytes of two vectors at once.
class PermutedTable {
 public:
  explicit PermutedTable(const CodeTable& table) {
    for (int i = 0; i < 4; ++i) parts_[i] = hn::LoadU(kLookupTag, &table[i * kLookupLanes]);
  }

  HWY_INLINE LookupVector operator()(LookupVector codes) const {
    auto low = codes.raw;
    auto high = codes.raw;
    // Assembly, because the intrinsic would need all that is around it compiled for one more target.
    asm("vpermi2b %2, %1, %0" : "+v"(low) : "v"(parts_[0].raw), "v"(parts_[1].raw));
    asm("vpermi2b %2, %1, %0" : "+v"(high) : "v"(parts_[2].raw), "v"(parts_[3].raw));
    return {_mm512_mask_blend_epi8(_mm512_movepi8_mask(codes.raw), low, high)};
  }

 private:
  LookupVector parts_[4];
};
#endif

}  // namespace

void look_up_rows(const CodeTable& table, const uint8_t* x, int64_t rows, int64_t width, uint8_t* y, int64_t y_stride) {
#if HWY_TARGET <= HWY_AVX3
  if (__builtin_cpu_supports("avx512vbmi")) return look_up_vectors(PermutedTable(table), x, rows, width, y, y_stride);
#endif
#if HWY_TARGET <= HWY_AVX2
  if (width >= 32) return look_up_vectors(ShuffledTable(table), x, rows, width, y, y_stride);
#endif
  for (int64_t row = 0; row < rows; ++row, x += width, y += y_stride) {
    std::transform(x, x + width, y, [&](uint8_t code) { return table[code]; });
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void look_up(const CodeTable& table, const uint8_t* x, int64_t rows, int64_t width, uint8_t* y, int64_t y_stride) {
  TINFER_DISPATCH(look_up_rows)(table, x, rows, width, y, y_stride);
}

}  // namespace tinfer::kernels
#endif
